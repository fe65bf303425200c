"""What holds for every command."""

import json
import os
import subprocess
import sys
from importlib.metadata import version

import pytest

from streamhmm.cli.main import COMMANDS
from tests.support.cli import run, spawn


@pytest.mark.parametrize("words", ["--help", "--version", *(f"{name} -h" for name in COMMANDS)])
def test_help_imports_nothing_heavy(words):
    command = [sys.executable, "-X", "importtime", "-m", "streamhmm", *words.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert imported.isdisjoint({"numpy", "numba", "structlog", "rich", "aiohttp"})


def test_version():
    assert run("--version").stdout == f"streamhmm {version('streamhmm')}\n"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["decod"], "No such command"),
        (["decode", "no-such-model"], "not a bundled model"),
        (["decode", "casino", "no-such.log"], "no-such.log: No such file"),
        (["decode", "casino", "--only", "verdict"], "'verdict' is not a type of record"),
        (["decode", "casino", "--only", "state"], "only to a broker"),
        (["decode", "casino", "--baseline", "crooked"], "crooked"),
        (["decode", "play-calling", "--false-alarm-every", "100"], "give --baseline too"),
    ],
)
def test_a_wrong_call_is_a_message_and_status_2(arguments, words):
    outcome = run(*arguments, status=2)
    assert words in outcome.stderr
    assert not outcome.stdout


def test_a_full_disk_is_a_message_and_status_2():
    with open("/dev/full", "wb") as full:
        process = spawn("decode", "casino", stdout=full)
        _, errors = process.communicate(b"6\n")
    assert process.returncode == 2
    assert errors.endswith(b"Error: No space left on device\n")


def test_only_the_first_run_says_that_it_compiles(tmp_path):
    def log():
        process = spawn("decode", "casino", env={**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)})
        return [json.loads(line)["event"] for line in process.communicate(b"6\n")[1].splitlines()]

    (notice,) = log()
    assert "compiling" in notice
    assert log() == []
