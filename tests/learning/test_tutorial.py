"""Runs the commands of the tutorials, and compares what they print with the page."""

import contextlib
import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.broker import PATIENCE, Broker, wait_until

DOCS = Path(__file__).parents[2] / "docs"
STEP = re.compile(r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)


class Terminal:
    def __init__(self, folder, broker, cleanup):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.settings = {"cwd": folder, "env": os.environ | {"PATH": path}, "text": True}
        self.broker, self.client, self.cleanup = broker, broker.client("streamhmm/#"), cleanup

    def shell(self, commands):
        if re.search("streamhmm serve|mosquitto_", commands):
            commands, found = re.subn(r"\b1883\b", str(self.broker.port), commands)
            assert found == 1
        return ["bash", "-c", commands]

    def run(self, commands, shown):
        shell = self.shell(f"set -eo pipefail\n{commands}")
        printed = subprocess.check_output(shell, timeout=PATIENCE, **self.settings)
        assert printed == shown or not shown
        return printed

    def start(self, commands):
        process = subprocess.Popen(
            self.shell(commands), stdout=subprocess.PIPE, start_new_session=True, **self.settings
        )
        self.cleanup.enter_context(process)
        self.cleanup.callback(os.killpg, process.pid, signal.SIGKILL)
        return process

    def serve(self, commands):
        self.start(commands)
        wait_until(lambda: b"online" in self.client.payloads("streamhmm/status"), "the daemon")


@pytest.fixture
def terminal(tmp_path):
    with Broker(tmp_path / "broker", log_type="all") as broker, contextlib.ExitStack() as cleanup:
        yield Terminal(tmp_path, broker, cleanup)


def steps(page, n_shown):
    found = STEP.findall((DOCS / page).read_text())
    assert sum(bool(shown) for _, shown in found) == n_shown
    return found


def test_the_tutorial_leads_from_a_csv_to_a_daemon(terminal):
    *offline, serve, publish, read = steps("sensor-tutorial.md", 3)
    for step in offline:
        terminal.run(*step)
    terminal.serve(serve[0])
    terminal.run(*publish)
    terminal.client.wait_for(2, "streamhmm/out/pump-1/state")
    assert json.loads(terminal.run(*read))["state"] == "running"


def test_the_tutorial_leads_from_a_plugs_history_to_the_end_of_a_wash(terminal, tmp_path):
    shutil.copy(DOCS / "washer-history.csv", tmp_path)
    *offline, serve, listen, publish = steps("washer-tutorial.md", 3)
    printed = [terminal.run(*step) for step in offline]
    terminal.serve(serve[0])
    listener = terminal.start(listen[0])
    wait_until(lambda: "streamhmm/out/washer/state" in terminal.broker.log, "the subscription")
    terminal.run(*publish)
    assert select.select([listener.stdout], [], [], PATIENCE)[0]
    assert listener.stdout.readline() == "The washing is done.\n"
    changes = terminal.client.wait_for(3, "streamhmm/out/washer/state")
    assert [f"{each['time']} {each['state']}" for each in changes] == printed[-1].splitlines()[1:4]
