"""No command writes over what it reads."""

import os
from pathlib import Path

import pytest

from streamhmm import load
from tests.support.cli import run, spawn


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load("casino").save("m.toml")
    Path("log.json").write_text("[1, 6, 6, 2]")
    os.symlink("m.toml", "soft.toml")
    os.link("m.toml", "hard.toml")
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    yield
    assert {name: Path(name).read_bytes() for name in os.listdir()} == before


@pytest.mark.parametrize(
    "call",
    [
        "simulate m.toml -o m.toml",
        "simulate m.toml -o ./soft.toml",
        "simulate soft.toml -o hard.toml",
        "train log.json --states 1 -o log.json",
    ],
)
def test_an_input_is_refused_as_output(call):
    assert "would be overwritten" in run(*call.split(), status=2).stderr


def test_so_is_the_file_behind_standard_input():
    with (
        open("log.json") as log,
        spawn("train", "--states", 1, "-o", "log.json", stdin=log) as process,
    ):
        assert b"reads it as standard input" in process.communicate()[1]
    assert process.returncode == 2
