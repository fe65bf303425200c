"""The examples in docs/models.md work."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from streamhmm import load
from tests.support.cli import run

PAGE = (Path(__file__).parents[2] / "docs" / "models.md").read_text()


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_model_files_load():
    models = []
    for text in examples("toml"):
        Path("example.toml").write_text(text)
        models.append(load("example.toml"))
    casino, machine, *_, chain = models
    assert casino.fingerprint == load("casino").fingerprint
    assert machine.viterbi([[20, 0], [56, None]])[0].tolist() == [0, 1]
    assert np.exp(chain.score("acb")) == pytest.approx(0.04)


def test_the_python_runs():
    names = {}
    for code in examples("python"):
        exec(code, names)
    assert names["chain"].following("a").tolist() == [0.4, 0.4, 0.2]


def test_a_simulated_log_can_be_evaluated():
    simulate, evaluate = (shlex.split(line)[1:] for line in examples("sh")[0].splitlines()[:2])
    run(*simulate)
    (result,) = run(*evaluate, "--output", "jsonl").records()
    assert result["observations"] == 1500
    assert result["accuracy"] > result["baseline"]
