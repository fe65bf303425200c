"""Runs the commands of docs/sensor-tutorial.md, and compares what they print with the page."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.support.broker import PATIENCE, wait_until

PAGE = Path(__file__).parents[2] / "docs" / "sensor-tutorial.md"
STEP = re.compile(r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)


def test_the_tutorial_leads_from_a_csv_to_a_daemon(broker, tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    settings = {"cwd": tmp_path, "env": os.environ | {"PATH": path}}
    client, daemon, compared = broker.client("streamhmm/#"), None, 0
    try:
        for commands, shown in STEP.findall(PAGE.read_text()):
            if re.match("streamhmm serve|mosquitto_", commands):
                commands, found = re.subn(r"\b1883\b", str(broker.port), commands)
                assert found == 1
            if commands.startswith("streamhmm serve"):
                daemon = subprocess.Popen(shlex.split(commands), **settings)
                wait_until(lambda: b"online" in client.payloads("streamhmm/status"), "the daemon")
                continue
            if commands.startswith("mosquitto_sub"):
                client.wait_for(2, "streamhmm/out/pump-1/state")
            shell = ["bash", "-ec", commands]
            printed = subprocess.check_output(shell, text=True, timeout=PATIENCE, **settings)
            if shown:
                assert printed == shown
                compared += 1
        assert (compared, json.loads(printed)["state"]) == (3, "running")
    finally:
        if daemon is not None:
            daemon.kill()
            daemon.wait()
