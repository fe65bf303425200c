"""The first moments of a daemon, and what it leaves on the disk."""

import re
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.broker import PATIENCE, wait_until
from tests.support.cli import run
from tests.support.daemon import finish, rolls, send


def modes(folder):
    return {stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()}


def test_sighups_all_through_the_start_do_no_harm(broker, serve):
    def expects_sighup():
        status = Path(f"/proc/{daemon.process.pid}/status").read_text()
        masks = re.findall(r"Sig(?:Ign|Cgt):\s*(\w+)", status)
        return any(int(mask, 16) & 1 << (signal.SIGHUP - 1) for mask in masks)

    def online_in_spite_of_one():
        daemon.process.send_signal(signal.SIGHUP)
        return daemon.logged("online") or daemon.process.poll() is not None

    daemon = serve(broker, wait=False)
    wait_until(expects_sighup)
    wait_until(online_in_spite_of_one)
    daemon.wait_for_log("reloaded")
    daemon.stop()


def test_the_store_and_exports_are_for_their_owner_alone(broker, serve, tmp_path):
    (tmp_path / "state").mkdir(0o755)
    client = broker.client("streamhmm/response/#")
    daemon = serve(broker, folder=tmp_path, umask=0)
    send(client, rolls(5))
    finish(client)
    assert modes(daemon.state) == {0o600}

    daemon.kill()
    for file in daemon.state.iterdir():
        file.chmod(0o644)
    (exports := tmp_path / "exports").mkdir()
    run("state", "export", exports / "all.jsonl", "--state", daemon.state)
    assert modes(daemon.state) == modes(exports) == {0o600}


@pytest.mark.parametrize("words", [["serve", "casino", "--broker"], ["state", "list"]])
def test_a_system_without_fcntl_is_told_so(broker, tmp_path, words):
    program = "import sys; sys.modules['fcntl'] = None; import streamhmm; streamhmm.main()"
    words = [*words, broker.url] if "serve" in words else words
    command = [sys.executable, "-c", program, *words, "--state", tmp_path / "state"]
    outcome = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert outcome.returncode == 2
    assert "POSIX" in outcome.stderr
    assert "Traceback" not in outcome.stderr
