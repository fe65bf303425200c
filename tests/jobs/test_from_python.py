"""Jobs return their results, and neither print nor exit."""

import dataclasses

import pytest

from streamhmm import StreamHMMError, jobs, load
from streamhmm.cli.train import command as train_command
from streamhmm.readers import ReadOptions


class Notes(jobs.Listener):
    def __init__(self):
        self.warnings = []

    def warning(self, message, **details):
        self.warnings.append((message, details.get("line")))


@pytest.fixture
def logs(tmp_path, capfd):
    (path := tmp_path / "rolls.csv").write_text("roll,state\n6,loaded\n1,2,3\n-9,fair\n2,fair\n")
    yield jobs.Logs([path], ReadOptions(("roll",), label_column="state", missing=("-9",)))
    assert capfd.readouterr().out == ""


def test_score(logs):
    casino, notes = load("casino"), Notes()
    scoring = jobs.score([("casino", casino)], logs, notes)
    (record,) = scoring.records
    assert record["log_likelihood"] == pytest.approx(casino.score([6, None, 2]))
    assert (scoring.rejected, scoring.interrupted) == (1, False)
    assert notes.warnings == [("rejected", 3)]


def test_train(logs):
    model, facts, rejected = jobs.train(logs, jobs.TrainingOptions(smoothing=0))
    assert (set(model.states), facts["observations"], rejected) == ({"fair", "loaded"}, 3, 1)
    assert facts["smoothing"]["emission"] == 0
    with pytest.raises(StreamHMMError, match="--restarts does not apply"):
        jobs.train(logs, jobs.TrainingOptions(restarts=2))


def test_evaluate(logs):
    result, rejected = jobs.evaluate_logs(load("casino"), logs, lag=0)
    assert (result.observations, rejected) == (3, 1)
    assert jobs.evaluate_logs(load("casino"), logs, most=3)[0].observations == 2


def test_check():
    assert jobs.check(load("casino"))["states"]["fair"]["mean_stay"] == pytest.approx(20)


def test_each_training_option_is_a_flag():
    flags = {parameter.name for parameter in train_command.params}
    assert {field.name for field in dataclasses.fields(jobs.TrainingOptions)} <= flags
