import json
import os
import pty
import select
import signal

import numpy as np
import psutil
import pytest

from streamhmm import HMM, Gaussian, MarkovChain, fit, fit_labelled, load
from streamhmm.jobs import trainer
from streamhmm.readers import source
from tests.support.broker import PATIENCE, wait_until
from tests.support.cli import run, spawn
from tests.support.daemon import finish, rolls, send
from tests.support.learning import STICKY, assert_alike
from tests.support.models import FAMILIES, random_model

SENSOR = HMM([0.5, 0.5], STICKY, Gaussian([0, 10], 1), ["off", "on"])


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, *lines):
    with open(name, "w") as file:
        file.writelines(f"{line}\n" for line in lines)
    return name


def train(*arguments, **settings):
    """The model and the summary."""
    outcome = run("train", *arguments, "-o", "out.toml", "--output", "jsonl", **settings)
    return load("out.toml"), outcome.records()[0]


def test_it_gives_what_the_library_gives_with_each_file_a_sequence():
    sequences = [SENSOR.sample(200, seed)[0] for seed in range(2)]
    files = [write(f"{index}.txt", *xs) for index, xs in enumerate(sequences)]
    model, summary = train(*files, "--emission", "gaussian", "--states", "1-3", "--restarts", 2)
    result = fit(sequences, n_states=range(1, 4), emission="gaussian", restarts=2)
    assert model.fingerprint == result.model.fingerprint
    assert (summary["sequences"], summary["observations"], summary["converged"]) == (2, 400, True)
    assert summary["log_likelihood"] == result.log_likelihood
    assert [each["bic"] for each in summary["candidates"]] == [c.bic for c in result.candidates]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_goes_from_simulation_through_training_to_evaluation(family, suffix):
    truth, log = random_model(family, 2).replace(transitions=STICKY), f"log.{suffix}"
    truth.replace(states=["a", "b"]).save("truth.toml")
    run("simulate", "truth.toml", "-n", 150, "--streams", 2, "--seed", 0, "-o", log)
    kind = ["--emission", truth.emission.kind]
    for options in (
        [*kind, "--states", 2, "--restarts", 1, "--iterations", 3],
        ["--initial", "truth.toml", "--iterations", 3],
        ["--initial", "truth.toml", "--online"],
        [*kind, "--label-column", "state"],
    ):
        model, summary = train(log, *options)
        assert (summary["observations"], summary["sequences"]) == (300, 2)
        assert (model.emission.kind, model.emission.width) == (kind[1], truth.emission.width)
    (result,) = run(
        "evaluate", "out.toml", log, "--label-column", "state", "--output", "jsonl"
    ).records()
    assert result["accuracy"] >= result["baseline"]


SENTENCES = [["a", "b", "a"], ["a", "a"], ["c", "b"]]


@pytest.mark.parametrize("block_bytes", [7, 1 << 16])
@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("a\nb\na\n\na\na\n\n\nc\nb\n\n", "--split-on-blank"),
        ("\na b\na\n\na a\n\nc b", "--split-on-blank"),
        ("aba\n\naa\n\ncb\n", "--chars --split-on-blank"),
        (">one\nab\na\n>two\naa\n>three\ncb\n", ""),
        ("id,x\np,a\nq,a\np,b\nr,c\nq,a\np,a\nr,b\n", "--stream-column id"),
        ("id,x\np,a\nq,a\np,b\nq,a\np,a\n\np,c\np,b\n", "--stream-column id --split-on-blank"),
        ("n,x\n1,a\n2,b\n2,b\n3,a\n\n4,a\n5,a\n0,c\n1,b\n", "--seq-column n --split-on-blank"),
    ],
)
def test_what_ends_a_sequence(text, flags, block_bytes, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", block_bytes)
    chain, summary = train(write("log", text), "--chain", "--symbols", "a,b,c", *flags.split())
    expected = MarkovChain.fit(SENTENCES)
    assert (summary["observations"], summary["sequences"]) == (7, 3)
    assert chain.start_counts.tolist() == expected.start_counts.tolist()
    assert np.array_equal(chain.counts, expected.counts)


def test_a_chain_gives_the_worked_answer():
    chain, _ = train("--chain", "--symbols", "a,b,c", "--split-on-blank", stdin="a b a\n\na a\n")
    assert np.exp(chain.score("acb")) == pytest.approx(0.04)


def test_a_gap_in_the_numbering_is_missing_observations():
    lines = ['{"seq":1,"obs":1}', '{"seq":4,"obs":6}', '{"seq":5,"obs":6}']
    model, _ = train(write("log", *lines), "--initial", "casino", "--iterations", 1)
    assert_alike(model, fit([1, None, None, 6, 6], load("casino"), iterations=1).model)


def test_a_daemons_recording_is_a_log(broker, serve, tmp_path):
    daemon = serve(broker, "--record", tmp_path / "recording.jsonl")
    client, messages = broker.client("streamhmm/#"), rolls(60, streams=2)
    send(client, messages)
    finish(client)
    send(client, messages[:1])
    finish(client)
    daemon.stop()
    model, _ = train("recording.jsonl", "--initial", "casino", "--iterations", 1)
    sequences = [[int(x) for name, x in messages if name == f"table-{i}"] for i in range(2)]
    expected = fit([*sequences, [int(messages[0][1])]], load("casino"), iterations=1)
    assert_alike(model, expected.model)


def test_labels_train_a_tagger():
    words = [["the", "dog", "#", '"'], ["the", "cat"]]
    tags = [["DET", "NOUN", "SYM", "PUNCT"], ["DET", "NOUN"]]
    text = 'the\tDET\ndog\tNOUN\n#\tSYM\n"\tPUNCT\n\nthe\tDET\ncat\tNOUN'
    flags = ["--label-column", 2, "--split-on-blank", "--unknown", "--end", "--smoothing", 0.1]
    model, _ = train(write("tags.tsv", text), *flags)
    expected = fit_labelled(words, tags, smoothing=0.1, unknown="<unk>", end=True)
    assert model.fingerprint == expected.fingerprint


def test_with_labels_the_smoothing_is_chosen_and_reported():
    log = write("log.csv", "x,state", *(f"{i % 4},{'ab'[i % 2]}" for i in range(400)))
    model, summary = train(log, "--label-column", "state", "--states", "b,a")
    assert summary["smoothing"]["emission"] < 0.001
    assert (model.states, model.emission.features) == (("b", "a"), ("x",))


def test_labels_that_look_alike_are_pointed_out_and_states_settles_them():
    flags = write("log.csv", "x,s", "1,on", "2,ON", "3,off"), "--label-column", "s"
    assert "look alike" in run("train", *flags).stderr
    assert train(*flags, "--states", "off,on")[0].states == ("off", "on")


def test_a_json_field_may_hold_the_whole_vector():
    log = write("log", '{"v":[1,2]}', '{"v":[3,5]}')
    model, _ = train(log, "--emission", "gaussian", "--states", 1, "--field", "v")
    assert model.emission.means.tolist() == [[2, 3.5]]


def test_counts_keep_the_names_of_their_columns():
    flags = ["--emission", "multinomial", "--states", 1, "--symbols", "x,y", "--smoothing", 0]
    emission = train(write("log.csv", "y,x", "1,2", "1,4"), *flags)[0].emission
    assert dict(zip(emission.symbols, emission.table[0], strict=True)) == {"x": 0.75, "y": 0.25}


def test_a_row_with_only_some_scores_is_rejected_alone():
    log = write("log.csv", "a,b", "-1,-2", "-3,", "-4,-1")
    assert train(log, "--emission", "scores", "--states", 2, status=1)[1]["observations"] == 2


def test_an_initial_model_with_frozen_parts_and_a_prior():
    casino = load("casino")
    xs, _ = casino.sample(300, seed=0)
    flags = ["--freeze", "start,emission", "--prior-weight", 50, "--smoothing", 0]
    model, _ = train(write("log", *xs), "--initial", "casino", *flags)
    options = {"frozen": ["start", "emission"], "prior": casino, "prior_weight": 50, "smoothing": 0}
    assert model.fingerprint == fit(xs, casino, **options).model.fingerprint


def test_states_are_named_in_order_and_may_be_watched():
    log = write("log", *SENSOR.sample(300, seed=0)[0])
    flags = ["--states", "off,on", "--baseline", "off", "--false-alarm-every", 1000]
    model, _ = train(log, "--emission", "gaussian", *flags)
    assert (model.states, model.alert.baseline) == (("off", "on"), "off")
    assert model.emission.means.ravel() == pytest.approx([0, 10], abs=0.3)


def test_online_from_nothing_learns_from_what_follows_its_first_model(monkeypatch):
    monkeypatch.setattr(trainer, "HEAD", 500)
    xs, _ = SENSOR.sample(20_000, seed=0)
    files = write("head", *xs[:500]), write("rest", *(xs[500:] + 1))
    flags = ["--emission", "gaussian", "--states", 2, "--online", "--half-life", 2000]
    model, summary = train(*files, *flags)
    assert (summary["observations"], summary["sequences"]) == (20_000, 2)
    assert model.emission.means.ravel() == pytest.approx([1, 11], abs=0.1)


def test_a_live_feed_is_saved_along_the_way_and_when_interrupted():
    with spawn(
        "train", "--initial", "casino", "--online", "--save-every", 100, "-o", "m.json"
    ) as process:
        process.stdin.write(b"6\n" * 100)
        process.stdin.flush()
        wait_until(lambda: os.path.exists("m.json"), "the first save")
        os.remove("m.json")
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 130
    assert load("m.json").emission.table[1, 5] > 0.99


def test_rejected_lines_are_reported_and_the_rest_is_learnt():
    flags = ["--emission", "gaussian", "--states", 1]
    outcome = run(
        "train", write("log", 1, "oops", 3, "1e200", "inf"), *flags, "-o", "m.toml", status=1
    )
    lines = [json.loads(line).get("line") for line in outcome.stderr.splitlines()]
    assert [line for line in lines if line] == [2, 4, 5]
    assert load("m.toml").emission.means.item() == 2


def test_without_a_file_the_model_goes_to_standard_output():
    outcome = run("train", "--states", 1, "--smoothing", 0, "--chars", stdin="aaab")
    assert load(write("m.toml", outcome.stdout)).emission.table.tolist() == [[0.75, 0.25]]
    assert "4 observations in 1 sequence: 1 state, 1 transition, categorical" in outcome.stderr
    assert "a 75%, b 25%" in outcome.stderr


def test_the_summary_owns_up_to_not_converging_and_escapes_names():
    log = write("log", *load("casino").sample(300, seed=0)[0])
    outcome = run("train", log, "--states", "a\x1b[2J,b", "--iterations", 2, "-o", "m.toml")
    assert "Not converged" in outcome.stdout
    assert "\x1b" not in outcome.stdout
    assert "a\\x1b[2J" in outcome.stdout


def test_a_terminal_shows_progress():
    reading, writing = pty.openpty()
    log, shown = write("log", *load("casino").sample(300, seed=0)[0]), b""
    with spawn(
        "train",
        log,
        "--states",
        2,
        "-o",
        "m.toml",
        stderr=writing,
        env=os.environ | {"TERM": "xterm"},
    ) as process:
        while process.poll() is None or select.select([reading], [], [], 0)[0]:
            shown += os.read(reading, 1 << 16) if select.select([reading], [], [], 0.05)[0] else b""
    os.close(reading)
    os.close(writing)
    assert process.returncode == 0
    assert b"2 states, iteration" in shown


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("1", "", "say what to learn"),
        ("", "--states 2", "the input is empty"),
        ("9", "--initial casino", "every observation was rejected"),
        ("", "--chain", "is empty"),
        ("", "--initial casino --online", "the input is empty"),
        ("NA\nNA", "--states 1 --emission gaussian", "every observation is missing"),
        ("1\n2", "--states 3", "at least as many observations"),
        ("1", "--states 0", "number of states is 0"),
        ("1", "--states 5-2", "is empty"),
        ("1", "--states two", "give a number"),
        ("1", "--states a,a", "twice"),
        ("1.5\n2.5", "--states 2", "give --emission gaussian"),
        ("1", "--states 2 --initial casino", "--states does not apply"),
        ("1", "--states 2 --half-life 50", "without --online"),
        ("1", "--states 2 --smoothing auto", "needs --label-column"),
        ("1", "--states 1 --smoothing nan", "smoothing must be"),
        ("1", "--chain --emission poisson", "--emission does not apply"),
        ("1", "--initial casino --freeze emision", "did you mean 'emission'"),
        ("1", "--states a,b --baseline c --false-alarm-every 9", "not a state"),
        ("x,s\n1,a", "--label-column state", "'x', 's'"),
        ("x,s\n1,a\n2,b", "--label-column s --states a,c", "'b' is not one of the states"),
        ("1", "--states 1 -o m.txt", "must end in .toml or .json"),
        ("1", "--states 1 -o nowhere/m.toml", "does not exist"),
        ("1", "--states 1 -o log.json", "would be overwritten"),
    ],
)
def test_a_wrong_call_is_explained_and_writes_nothing(text, flags, message):
    outcome = run("train", write("log.json", text), "-o", "m.toml", *flags.split(), status=2)
    assert message in " ".join(outcome.stderr.split())
    assert os.listdir() == ["log.json"]


def test_files_whose_columns_differ_are_not_mixed_up():
    files = write("a.csv", "x,y", "1,5", "0,7"), write("b.csv", "y,x", "6,1", "5,0")
    flags = ["--emission", "gaussian", "--states", 1]
    assert "choose with --column" in run("train", *files, *flags, status=2).stderr
    model, _ = train(*files, *flags, "--column", "x", "--column", "y")
    assert model.emission.means.tolist() == [[0.5, 5.75]]


def test_a_chain_of_50_000_words_trains_on_5_million_within_500_megabytes():
    """Words drawn evenly make nearly every pair a new one, which is the worst case."""
    words = np.array([f"w{index}" for index in range(50_000)], object)
    write("words", *map(" ".join, np.random.default_rng(0).choice(words, (250_000, 20))))
    peak = 0
    with spawn("train", "words", "--chain", "-o", "chain.json", "--output", "jsonl") as process:
        watched = psutil.Process(process.pid)
        while process.poll() is None:
            peak = max(peak, watched.memory_info().rss)
            select.select([], [], [], 0.005)
        summary = json.loads(process.stdout.read())
    assert (summary["symbols"], summary["observations"]) == (50_000, 5_000_000)
    assert peak < 500e6
