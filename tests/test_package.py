"""The package as users get it: its installation, its public names and its manual."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

import streamhmm

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_public_name_exists():
    assert all(getattr(streamhmm, name).__name__ == name for name in streamhmm.__all__)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_python_examples_run(page):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert examples
    exec("\n".join(examples), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_decodes_once_installed_outside_the_checkout(source, tmp_path):
    copy, home = tmp_path / "source", tmp_path / "environment"
    shutil.copytree(ROOT / "streamhmm", copy / "streamhmm", ignore=shutil.ignore_patterns("__*__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, copy)
        [requirement] = tmp_path.glob("*.whl")
    else:
        author = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
        for arguments in (["init"], ["add", "."], [*author, "commit", "-m", "Copy"]):
            run("git", *arguments, cwd=copy)
        requirement = f"git+{copy.as_uri()}"
    venv.create(home)
    run(sys.executable, "-m", "pip", "--python", home, "install", "--no-deps", requirement)
    shutil.rmtree(copy)

    # The dependencies are borrowed, but not the path file that makes the checkout importable.
    environment = os.environ | {"PYTHONPATH": sysconfig.get_path("purelib")}
    options = {"cwd": tmp_path, "env": environment}
    located = run(
        home / "bin/python", "-c", "import streamhmm; print(streamhmm.__file__)", **options
    )
    assert Path(located).is_relative_to(home)
    for model, text, state in [
        ("casino", "6\n6\n", "loaded"),
        ("casino-with-end", "1\n2\n", "fair"),
        ("play-calling", "run\nrun\n", streamhmm.load("play-calling").states[1]),
    ]:
        command = home / "bin/streamhmm", "decode", model, "--only", "decision"
        records = run(*command, input=text, **options).splitlines()
        assert [json.loads(record)["state"] for record in records] == [state, state]
