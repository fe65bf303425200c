"""`streamhmm score`: log-likelihoods, rankings and verdicts."""

import csv
import io
import json
import math
import signal

import numpy as np
import pytest

from streamhmm import HMM, Categorical, MarkovChain, load
from tests.support.cases import CASINO_NIGHT, DICE, DURBIN_LOG_LIKELIHOOD, DURBIN_ROLLS, model_m
from tests.support.cli import run, spawn
from tests.support.forms import MODELS


def text(values):
    return "\n".join(map(str, values))


def score(*arguments, stdin, status=0):
    (record,) = run("score", *arguments, stdin=stdin, status=status).records()
    return record


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(model, name="model.toml"):
        model.save(name)
        return name

    return save


def fair_die(symbols=range(1, 7)):
    return HMM([1], [[1]], Categorical([[1 / len(symbols)] * len(symbols)], symbols))


def test_durbins_rolls():
    record = score("casino", stdin=text(DURBIN_ROLLS))
    assert record["observations"] == 300
    assert record["log_likelihood"] == pytest.approx(DURBIN_LOG_LIKELIHOOD, abs=1e-9)


def test_end_probabilities_count():
    record = score("casino-with-end", stdin="1 2 6 6 6 5")
    assert math.exp(record["log_likelihood"]) == pytest.approx(6.946106712e-7)


def test_what_a_model_cannot_explain_is_impossible_and_the_rest_is_scored(saved):
    model = model_m(("a", "b", "c"))
    for symbol, reason, status in (("c", "no reachable state", 0), ("d", "not one of", 1)):
        record = score(saved(model), stdin=f"a\n{symbol}\nb", status=status)
        assert (record["log_likelihood"], record["impossible"]) == (None, True)
        assert record["log_likelihood_of_rest"] == pytest.approx(model.score("ab"))
        assert record["reason"].startswith("line 2")
        assert reason in record["reason"]


def test_an_unknown_symbol_is_reported_as_in_decode():
    rolls = "1\n2\n7\n3\n"
    decoded, scored = (run(name, "casino", stdin=rolls, status=1) for name in ("decode", "score"))
    (error,), (record,) = decoded.records("error"), scored.records()
    logged = map(json.loads, scored.stderr.splitlines())
    assert error["reason"] in [entry.get("reason") for entry in logged]
    assert (record["observations"], record["rejected"]) == (3, 1)
    assert record["log_likelihood_of_rest"] == decoded.records("posterior")[-1]["log_likelihood"]
    table = run("score", "casino", "--output", "table", stdin=rolls, status=1).stdout
    assert "the rest has log-likelihood" in table
    assert "clear" not in table


@pytest.mark.parametrize(
    ("log", "verdicts"),
    [
        ("stream,obs\na,1\nb,2\n", "clear clear"),
        ("stream,obs\na,1\nb,2\nb,7\n", "clear inconclusive"),
        ("stream,obs\na,1\nb,7\n", "clear inconclusive"),
        ("stream,obs\na,1\nb,NA\n", "clear inconclusive"),
        (
            '{"stream":"a","obs":1}\n{"stream":"b","obs":{}}\n{"stream":"b","obs":1}',
            "clear inconclusive",
        ),
        ('{"stream":"a","obs":1}\n{"stream":"b","obs":1}\n{"str', "inconclusive inconclusive"),
    ],
)
def test_no_stream_is_clear_on_input_that_was_not_read(log, verdicts):
    records = run("score", "casino", stdin=log, status=None).records()
    assert [record["verdict"] for record in records[:2]] == verdicts.split()


def test_a_model_is_not_clear_of_what_only_its_rival_explains(saved):
    record = score("casino", "--against", saved(fair_die(range(1, 13))), stdin="11 1 6")
    assert record["verdict"] == "inconclusive"


def test_an_alert_stands_despite_a_mistyped_roll():
    assert score("casino", stdin=text([7, *CASINO_NIGHT]), status=1)["verdict"] == "alert"


def test_only_malformed_input_is_skipped(saved):
    outcome = run("score", saved(model_m()), stdin='a\n{"obs": {}}\nNA\nab\nb', status=1)
    assert math.exp(outcome.records()[0]["log_likelihood"]) == pytest.approx(0.1935)
    assert '"line": 2' in outcome.stderr
    assert "--chars" in outcome.stderr


def test_numbered_messages_count_as_in_decode():
    numbered = [(1, 6), (2, 1), (2, 1), (5, 6), (3, 2), (6, 6), (1, 3), (2, 4), (3, 5)]
    log = text(json.dumps({"seq": seq, "obs": roll}) for seq, roll in numbered)
    last = {r["epoch"]: r for r in run("decode", "casino", stdin=log).records("posterior")}
    record = score("casino", stdin=log)
    assert len(last) == 2
    assert record["observations"] == sum(each["t"] + 1 for each in last.values())
    assert record["log_likelihood"] == sum(each["log_likelihood"] for each in last.values())


def test_each_stream_is_classified_among_hmms_and_chains(saved):
    chain = MarkovChain.fit([[1, 2, 3, 4, 5, 6] * 20], smoothing=0.1)
    models = {"casino": load("casino"), "fair.toml": fair_die(), "chain.json": chain}
    streams = {"night": CASINO_NIGHT, "plain": [3, 1, 5, 2, 2, 4] * 5, "cycle": [1, 2, 3, 4, 5] * 2}
    log = text(
        json.dumps({"stream": name, "obs": rolls[t]})
        for t in range(31)
        for name, rolls in streams.items()
        if t < len(rolls)
    )
    rivals = [f"--against={saved(models[name], name)}" for name in list(models)[1:]]
    records = run("score", "casino", *rivals, stdin=log).records()
    assert [record["best"] for record in records] == list(models)
    for record in records:
        scores = {name: model.score(streams[record["stream"]]) for name, model in models.items()}
        total = sum(map(math.exp, scores.values()))
        assert [row["model"] for row in record["models"]] == sorted(scores, key=scores.get)[::-1]
        for row in record["models"]:
            assert row["log_likelihood"] == pytest.approx(scores[row["model"]])
            assert row["probability"] == pytest.approx(math.exp(scores[row["model"]]) / total)


def test_a_chain_alone(saved):
    chain = MarkovChain.fit([["a", "b", "a"], ["a", "a"]], symbols=["a", "b", "c"])
    assert math.exp(score(saved(chain), stdin="a c b")["log_likelihood"]) == pytest.approx(0.04)


def test_a_symbol_that_only_a_rival_knows_counts_against_the_model(saved):
    record = score("casino", "--against", saved(fair_die(range(1, 13))), stdin="11 1 6")
    assert [(row["model"], row["probability"]) for row in record["models"]] == [
        ("model.toml", 1),
        ("casino", 0),
    ]
    assert score("casino", "--against", "model.toml", stdin="0")["best"] is None


def test_models_of_other_widths_are_not_compared(saved):
    outcome = run("score", "casino", "--against", saved(MODELS["weather"]), status=2)
    assert "cannot be compared" in outcome.stderr


def test_the_casino_nights_dice_should_be_checked():
    record = score("casino", "--chars", stdin="".join(map(str, CASINO_NIGHT)))
    assert record["log_likelihood"] == pytest.approx(-43.1643918151)
    assert (record["verdict"], record["alerts"]) == ("alert", 1)
    assert "6 came up" in record["first_alert"]["reason"]
    assert "verdict" not in score("casino", "--no-alerts", stdin=text(CASINO_NIGHT))


def test_evidence_outlasts_a_publishers_restart():
    log = text(json.dumps({"run": t // 3, "obs": 6}) for t in range(30))
    assert score("casino", stdin=log)["verdict"] == "alert"


def test_the_verdict_allows_for_the_length_of_the_file():
    def verdict(die, count):
        rolls = 1 + np.random.default_rng(0).choice(6, count, p=die)
        return score("casino", stdin=text(rolls.tolist()))["verdict"]

    assert verdict(DICE[0], 1_000) == "clear"
    assert verdict(DICE[0], 1_000_000) == "inconclusive"
    assert verdict([0.15] * 4 + [0.25, 0.15], 50_000) == "alert"


def test_the_table_and_the_csv_give_the_ranking_and_the_verdict(saved):
    arguments = "score", "casino", "--against", saved(fair_die()), "--output"
    table = run(*arguments, "table", stdin=text(CASINO_NIGHT)).stdout
    assert "100.00%  log-likelihood -43.1644" in table
    assert "verdict: alert" in table
    ours, fair = csv.DictReader(
        io.StringIO(run(*arguments, "csv", stdin=text(CASINO_NIGHT)).stdout)
    )
    assert (ours["verdict"], fair["verdict"]) == ("alert", "")
    margin = float(ours["log_likelihood"]) - float(fair["log_likelihood"])
    assert margin == pytest.approx(12.38, abs=0.005)


def test_empty_input_is_said_to_be_empty():
    outcome = run("score", "casino", stdin="# nothing\n")
    assert not outcome.stdout
    assert "no observations" in outcome.stderr


def test_an_interruption_gives_the_score_so_far():
    with spawn("score", "casino") as process:
        process.stdin.write(b'6\n{"obs"\n')
        process.stdin.flush()
        while b"rejected" not in process.stderr.readline():
            pass
        process.send_signal(signal.SIGINT)
        record = json.loads(process.stdout.readline())
        process.wait()
    assert record["log_likelihood"] == pytest.approx(math.log(1 / 3))
    assert process.returncode == 130
