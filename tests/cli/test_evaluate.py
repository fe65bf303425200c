import pytest

from streamhmm import evaluate, load
from tests.support.cases import DURBIN_DIE, DURBIN_LAG_TABLE, DURBIN_ROLLS
from tests.support.cli import run

LABELLED = ["--label-column", "die"]


def table(rolls, labels):
    return "roll,die\n" + "".join(f"{x},{label}\n" for x, label in zip(rolls, labels, strict=True))


def result(*arguments, **settings):
    return run("evaluate", *arguments, "--output", "jsonl", **settings).records()[0]


def test_a_labelled_log_gives_the_textbook_figures():
    log = table(DURBIN_ROLLS, [("fair", "loaded")[state] for state in DURBIN_DIE])
    found = result("casino", *LABELLED, "--lags", "0,2,5,10,20", stdin=log)
    right = {score["lag"]: round(300 * score["accuracy"]) for score in found["sweep"]}
    assert right == {lag: counts[0] for lag, counts in DURBIN_LAG_TABLE.items()}
    assert (found["classes"], found["confusion"]) == (["fair", "loaded"], [[196, 8], [20, 76]])
    text = run("evaluate", "casino", *LABELLED, stdin=log).stdout
    assert "At lag 32, 90.7% of 300 labelled observations are decided rightly." in text
    assert "Always answering fair gives 68.0%" in text


def test_with_no_log_it_simulates():
    found = result("casino", "--length", 2000, "--seed", 3, "--lag", 5)
    expected = evaluate(load("casino"), length=2000, seed=3, lag=5)
    assert (found["simulated"], found["lag"]) == (True, 5)
    assert found["sweep"] == [score._asdict() for score in expected.sweep]


def test_labels_that_name_no_state_are_matched():
    log = table([1] * 9 + [6] * 9, ["honest"] * 9 + ["crooked"] * 9)
    assert (
        "fair = honest, loaded = crooked" in run("evaluate", "casino", *LABELLED, stdin=log).stdout
    )
    assert result("casino", *LABELLED, "--no-match", stdin=log)["accuracy"] == 0


def test_an_unknown_symbol_is_reported_and_counts_as_wrong():
    found = result("casino", *LABELLED, stdin=table([1, 9, 2, 3], ["fair"] * 4), status=1)
    assert (found["accuracy"], found["rejected"]) == (0.75, 1)


def test_many_classes_show_the_commonest_mistakes():
    log = table([1] * 14, ["fair", *"abcdefghijk", "k", "k"])
    lines = run("evaluate", "casino", *LABELLED, stdin=log).stdout.splitlines()
    assert [" ".join(x.split()) for x in lines[3:5]] == ["true mistaken for times", "k fair 3"]


@pytest.mark.parametrize(
    ("flags", "log", "message"),
    [
        (["-"], "1", "--label-column"),
        (LABELLED, "", "the input is empty"),
        (LABELLED, table([1, 2], ["", ""]), "no observation has a label"),
        (["--lags", "1,x"], "", "not a valid integer"),
        (["--lag", 10**12], "", "a lag is"),
    ],
)
def test_a_wrong_call_is_explained(flags, log, message):
    assert message in run("evaluate", "casino", *flags, stdin=log, status=2).stderr
