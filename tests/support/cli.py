"""Running the command line from tests."""

import json
import subprocess
import sys
from dataclasses import dataclass

from click.testing import CliRunner

from streamhmm.cli.main import cli

COMMAND = [sys.executable, "-m", "streamhmm"]


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    def records(self, kind=None):
        """Standard output as JSON Lines, or only the records of one type."""
        parsed = [json.loads(line) for line in self.stdout.split("\n") if line]
        return [record for record in parsed if kind in (None, record.get("type"))]


def run(*arguments, stdin=b"", status=0, env=None):
    """Runs a command in this process and checks its exit status, unless that is None."""
    result = CliRunner().invoke(
        cli, [str(word) for word in arguments], input=stdin, env=env, catch_exceptions=False
    )
    outcome = Outcome(result.exit_code, result.stdout, result.stderr)
    assert status in (None, outcome.status), f"status {outcome.status}: {outcome.stderr}"
    return outcome


def spawn(*arguments, **settings):
    """Starts a command as a process of its own, with a pipe of bytes on each standard stream."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*COMMAND, *map(str, arguments)], **{**pipes, **settings})
