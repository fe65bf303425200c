"""`streamhmm demo`, from its start to nothing left."""

import json
import os
import signal
import socket
import sys
import urllib.request

import psutil
import pytest

from tests.support.broker import PATIENCE, wait_until
from tests.support.cli import run, spawn


@pytest.fixture
def start(tmp_path):
    processes = []

    def start(*flags):
        env = os.environ | {"TMPDIR": str(tmp_path)}
        processes.append(spawn("demo", *flags, text=True, env=env, start_new_session=True))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def line_with(text, demo):
    return next(line for line in demo.stdout if text in line)


def complaints(errors):
    return [line for line in errors.splitlines() if "compiling kernels" not in line]


def assert_nothing_is_left(demo, folder):
    with pytest.raises(ProcessLookupError):
        os.killpg(demo.pid, 0)
    assert not list(folder.glob("streamhmm-demo-*"))


def test_it_alerts_serves_its_page_on_loopback_and_ends_at_ctrl_c(start, tmp_path):
    demo = start()
    url = line_with("http://", demo).split()[-1]
    listening = [
        c.laddr.ip for c in psutil.Process(demo.pid).net_connections() if c.status == "LISTEN"
    ]
    assert listening == ["127.0.0.1"] * 2
    assert list(tmp_path.glob("streamhmm-demo-*"))
    assert "table-3" in line_with("ALERT", demo)

    def listed():
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"{url}api/streams") as page:
            return {item["stream"]: item["alerts"] for item in json.load(page)["items"]}

    wait_until(lambda: listed().get("table-3"), "the alert in the history", pause=0.2)
    assert len(listed()) == 14
    os.killpg(demo.pid, signal.SIGINT)
    output, errors = demo.communicate(timeout=PATIENCE)
    assert (demo.returncode, complaints(errors)) == (0, [])
    assert "raised an alert: table-3" in output
    assert_nothing_is_left(demo, tmp_path)


def test_the_biased_wheel_is_caught_and_its_pocket_named(start):
    demo = start()
    alert = next(line for line in demo.stdout if line.startswith("ALERT") and "wheel" in line)
    assert "wheel-2" in alert
    assert "17" in alert.split(maxsplit=4)[4]


def test_duration_ends_it(start, tmp_path):
    demo = start("--duration", 0.5)
    output, errors = demo.communicate(timeout=PATIENCE)
    assert (demo.returncode, complaints(errors)) == (0, [])
    assert "Stopped" in output
    assert_nothing_is_left(demo, tmp_path)


def test_closing_the_terminal_ends_it(start, tmp_path):
    demo = start()
    line_with("http://", demo)
    demo.send_signal(signal.SIGHUP)
    assert demo.wait(PATIENCE) == 0
    assert_nothing_is_left(demo, tmp_path)


def test_a_port_in_use_is_a_clear_error(start, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        demo = start("--port", taken.getsockname()[1])
        _, errors = demo.communicate(timeout=PATIENCE)
    assert demo.returncode == 2
    assert complaints(errors)[0].startswith("Error: cannot serve")
    assert_nothing_is_left(demo, tmp_path)


def test_without_its_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "amqtt", None)
    assert "streamhmm[demo]" in run("demo", status=2).stderr
