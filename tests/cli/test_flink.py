"""The command without its extra. tests/flink runs it with Flink."""

import sys

from tests.support.cli import run


def test_without_the_extra_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyflink", None)
    (tmp_path / "log").write_text("6\n")
    outcome = run("flink", "casino", tmp_path / "log", tmp_path / "records", status=2)
    assert "pip install 'streamhmm[flink]'" in outcome.stderr
