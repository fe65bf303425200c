"""Families that users write: registering them, and the page that shows how."""

import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from streamhmm import (
    HMM,
    Categorical,
    Gaussian,
    ModelError,
    OnlineEM,
    UnivariateEmission,
    fit,
    load,
    register_family,
)
from tests.support import daemon
from tests.support.cli import spawn
from tests.support.own_family import PAGE, SOURCE, USAGE, Wald


@pytest.fixture
def example(tmp_path, monkeypatch):
    """The names that the page's Python leaves, in a folder that has its files."""
    monkeypatch.chdir(tmp_path)
    Path("wald.py").write_text(SOURCE)
    exec(USAGE, names := {})
    return names


def model_of(emission):
    return HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], emission)


class HeavyTailed(Gaussian):
    def log_likelihoods(self, encoded):
        logs = stats.t.logpdf(encoded[:, None], 3, self.means, np.sqrt(self.variances))
        return np.nansum(logs, axis=2)


@register_family
class Registered(HeavyTailed):
    kind = "test-heavy-tailed"


def test_the_example_recovers_its_parameters(example):
    learnt = example["learnt"].emission.parameters()
    for name, values in example["emission"].parameters().items():
        assert_allclose(learnt[name], values, rtol=0.1)


def test_the_examples_commands_run(example):
    (script,) = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
    script = script.replace("python", sys.executable)
    output = subprocess.run(["sh", "-ec", script], check=True, capture_output=True).stdout
    records = [json.loads(line) for line in output.splitlines() if line.startswith(b"{")]
    decided = [record["state"] for record in records if record["type"] == "decision"]
    assert len(decided) == 2000
    assert set(decided) == set(load("learnt.toml").states)


def test_the_daemon_decodes_it_across_a_restart(example, broker, serve):
    messages = [("a", b"%r" % time) for time in example["times"][:100].tolist()]
    client = broker.client("streamhmm/out/#", "streamhmm/response/#")
    served = serve(broker, model="server.toml", command=[sys.executable, "wald.py"])
    daemon.send(client, messages[:50])
    client.wait_for(50, "streamhmm/out/+/posterior")
    served.stop()
    served.start()
    daemon.send(client, messages[50:])
    assert daemon.finish(client) == daemon.uninterrupted(messages, "server.toml")


@pytest.mark.parametrize("kind", ["wald", "wald.Wald", "wald:Wald"])
def test_a_model_file_imports_nothing(example, kind):
    Path("wald.py").write_text("open('imported', 'w')")
    Path("m.toml").write_text(Path("server.toml").read_text().replace('"wald"', f'"{kind}"'))
    _, message = spawn("check", "m.toml").communicate()
    assert b"is not a family" in message
    assert b"register_family" in message
    assert not Path("imported").exists()


def test_a_subclass_is_refused_until_it_is_registered_itself():
    class Child(Registered):
        pass

    for family in (HeavyTailed, Child):
        with pytest.raises(ModelError, match=f"{family.__name__} is not a registered family"):
            model_of(family([0, 5], 1))


def test_a_registered_subclass_never_becomes_its_parent():
    model, xs = model_of(Registered([0, 5], 1)), [0.1, 30.0, 4.0]
    copy = pickle.loads(pickle.dumps(model))
    assert type(copy.emission) is Registered
    parent = model_of(Gaussian([0, 5], 1))
    assert copy.score(xs) == model.score(xs) > parent.score(xs)
    assert model.fingerprint != parent.fingerprint
    assert not len(model.emission.rivals(0).weights)
    for train in (
        lambda: fit(xs, model),
        lambda: fit(xs, n_states=2, emission=Registered.kind),
        lambda: OnlineEM(model),
    ):
        with pytest.raises(ModelError, match="has no estimator"):
            train()


@pytest.mark.parametrize(
    ("parent", "members", "fault"),
    [
        (object, {"kind": "test-x"}, "is a subclass of"),
        (Gaussian, {}, "`kind` of its own"),
        (Gaussian, {"kind": "poisson"}, "another family is called"),
        (Gaussian, {"kind": "wald"}, "another family is called"),
        (UnivariateEmission, {"kind": "test-x"}, "lacks draw, log_density"),
        (Gaussian, {"kind": "test-x", "__init__": print}, "its own read, write and parameters"),
        (type("Between", (Gaussian,), {"__init__": print}), {"kind": "test-x"}, "its own read"),
        (Categorical, {"kind": "test-x", "log_likelihoods": print}, "from `table`"),
    ],
)
def test_a_class_that_could_not_work_is_not_registered(parent, members, fault):
    with pytest.raises(ModelError, match=fault):
        register_family(type("Mine", (parent,), members))


@pytest.mark.parametrize(
    ("parameters", "fault"),
    [
        ({"mean": [1, 2]}, "mean, shape"),
        ({"mean": [1, 2], "shape": [1]}, "one shape"),
        ({"mean": [1, 0], "shape": [1, 1]}, "state 1: mean is 0; use a number above 0"),
        ({"mean": [1, 2], "shape": [np.nan, 1]}, "state 0: shape is nan"),
    ],
)
def test_parameters_are_checked(parameters, fault):
    with pytest.raises(ModelError, match=fault):
        Wald(**parameters)


def test_a_prior_is_refused():
    model = model_of(Wald(mean=[1, 2], shape=[3, 4]))
    with pytest.raises(ModelError, match="no prior"):
        fit([1.0, 2.0, 3.0], model, prior=model)
