import pytest

from streamhmm import HMM, Categorical, MarkovChain, evaluate, load
from streamhmm.model import Edges
from tests.support.cli import run
from tests.support.models import FAMILIES, random_model


def check(model, tmp_path, *flags):
    model.save(tmp_path / "model.toml")
    return run("check", tmp_path / "model.toml", *flags)


def test_the_casino_is_described():
    lines = [" ".join(line.split()) for line in run("check", "casino").stdout.splitlines()]
    assert lines[0].startswith("casino is valid: 2 states, 4 transitions, categorical")
    assert lines[3].startswith("fair 0.5 0.6667 20 1 17%")
    assert lines[4].startswith("loaded 0.5 0.3333 10 1 10%")
    (facts,) = run("check", "casino", "--output", "jsonl").records()
    assert facts["states"]["fair"]["stationary"] == pytest.approx(2 / 3)
    assert facts["suggested_lag"] == evaluate(load("casino")).recommended_lag
    assert facts["settled_lag"] in (32, 64)
    assert lines[-2].startswith(f"Suggested lag: {facts['suggested_lag']}.")


def test_a_model_with_ends_has_a_mean_length():
    assert "lasts 100 observations" in run("check", "casino-with-end").stdout


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_is_described(family, tmp_path):
    text = check(random_model(family), tmp_path).stdout
    assert ("streamhmm evaluate" if family == "scores" else "Suggested lag") in text


def test_states_that_show_themselves_need_no_lag(tmp_path):
    model = HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], Categorical([[1, 0], [0, 1]]))
    assert "Suggested lag: 0." in check(model, tmp_path).stdout


def test_a_huge_model_is_described_without_simulating_it(tmp_path):
    n = 5000
    model = HMM([1 / n] * n, Edges(range(n), range(n), [1] * n), Categorical([[1]] * n))
    text = check(model, tmp_path).stdout
    assert "5,000 states, 5,000 transitions" in text
    assert "No lag is suggested" in text


def test_likely_slips_are_pointed_out_with_names_escaped(tmp_path):
    transitions = [[0.5, 0.4, 0], [0, 1, 0], [0, 0, 1]]
    emission = Categorical([[1, 0]] * 3, ["seen", "unseen"])
    model = HMM([1, 0, 0], transitions, emission, ["a", "trap\x1b[2J", "island"], [0.1, 0, 0])
    text = check(model, tmp_path).stdout
    for expected in ("reaches island", "no state emits unseen", "never ends", "for ever"):
        assert expected in text
    assert "\x1b" not in text
    (facts,) = check(model, tmp_path, "--output", "jsonl").records()
    assert facts["mean_length"] is None


def test_a_large_chain_shows_its_commonest_symbols(tmp_path):
    words = [word for number in range(30) for word in ("the", f"noun{number}")]
    lines = check(MarkovChain.fit([[*words, "the"]], smoothing=0), tmp_path).stdout.splitlines()
    assert "a Markov chain of 31 symbols, with 60 pairs seen" in lines[0]
    assert lines[3].split() == ["the", "1", "0.5", "1"]
    assert any("11 rarer states" in line for line in lines)


def test_a_wrong_model_is_an_error_that_names_the_file(tmp_path):
    (path := tmp_path / "model.toml").write_text('emission = "gausian"')
    message = run("check", path, status=2).stderr
    assert f"{path}: emission: 'gausian' is not a family; did you mean 'gaussian'?" in message
