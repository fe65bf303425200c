import json
import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

import streamhmm
from streamhmm.cli.serve import command
from streamhmm.engine.carrying import carry_stamps
from tests.support.broker import PATIENCE, program, wait_until
from tests.support.cases import DURBIN_ROLLS, DURBIN_VITERBI
from tests.support.cli import run
from tests.support.daemon import ask, finish, rolls, send, uninterrupted

CONFIG = Path(__file__).parents[2] / "config"
OUTPUT = ("streamhmm/out/#", "streamhmm/response/#")


def test_durbins_rolls_give_the_same_records_on_mosquittos_tools_as_decode(broker, serve, tmp_path):
    where = ["-h", "127.0.0.1", "-p", str(broker.port), "-q", "1"]
    topics = ["-t", "streamhmm/#", "-T", "streamhmm/in/#", "-T", "streamhmm/request/#"]
    capture = tmp_path / "capture"
    serve(broker)

    def publish(topic, message):
        subprocess.run([program("mosquitto_pub"), *where, "-t", topic, "-m", message], check=True)

    with capture.open("w") as output:
        retained = ["-T", "streamhmm/out/+/state", "-T", "streamhmm/out/+/alerting"]
        words = [program("mosquitto_sub"), *where, *topics, *retained]
        subscriber = subprocess.Popen(words, stdout=output)
    try:
        wait_until(lambda: "online" in capture.read_text())
        for roll in DURBIN_ROLLS:
            publish("streamhmm/in/default", str(roll))
        publish("streamhmm/request/flush", '{"stream": "default"}')
        wait_until(lambda: '"ok":true' in capture.read_text())
    finally:
        subscriber.terminate()
        subscriber.wait(PATIENCE)

    lines = capture.read_text().splitlines()[1:-1]
    decoded = run("decode", "casino", stdin="\n".join(map(str, DURBIN_ROLLS)))
    assert lines == decoded.stdout.splitlines()
    records = map(json.loads, lines)
    assert [r["state_index"] for r in records if r["type"] == "decision"] == DURBIN_VITERBI


def test_a_devices_own_json_is_mapped_by_a_configuration_saved_on_windows(broker, serve, tmp_path):
    config = tmp_path / "daemon.toml"
    lines = [
        'topic = "tele/+/SENSOR"',
        'name = "dice"',
        'field = "die.face"',
        'time_field = "Time"',
        "missing = [-999]",
        'only = ["posterior"]',
        "posterior-qos = 1",
    ]
    config.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    client = broker.client("dice/out/#")
    serve(broker, "--config", config)
    for face in (6, -999):
        client.publish("tele/kitchen/SENSOR", {"Time": "2027-01-02T09:00", "die": {"face": face}})
    records = client.wait_for(2, "dice/out/kitchen/posterior")
    assert [(r["obs"], r["time"]) for r in records] == [(o, "2027-01-02T09:00") for o in (6, None)]
    assert [message.qos for message in client.messages] == [1, 1]


def parse(*arguments):
    return command.make_context("serve", list(map(str, arguments))).params


def test_flags_beat_the_environment_which_beats_the_file(tmp_path, monkeypatch):
    config = tmp_path / "daemon.toml"
    config.write_text('model = "mine.toml"\nlag = 1\nname = "file"\nkeepalive = 1\nstate = "kept"')
    monkeypatch.setenv("STREAMHMM_LAG", "2")
    monkeypatch.setenv("STREAMHMM_NAME", "environment")
    given = parse("--lag", "3", "--config", config)
    assert (given["lag"], given["name"], given["keepalive"]) == (3, "environment", 1)
    assert (given["model"], given["state"]) == (str(tmp_path / "mine.toml"), tmp_path / "kept")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (b"lagg = 3", "did you mean lag?"),
        (b"lag = 1.5", "lag: '1.5' is not a valid integer"),
        (b"lag = true", "lag: 'True' is not a valid integer"),
        (b"lag = [1, 2]", "one value"),
        (b"lag = ", "not valid TOML"),
        (b"[mqtt]\nlag = 3", "no [sections]"),
        (b"[broker]\nhost = 'x'", "not a table"),
        (b"password = 'hunter2'", "password-file"),
        (b"legal-path = true\nlegal_path = false", "twice"),
        ("lag = 3".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_wrong_configuration_names_the_file_and_the_remedy(broker, tmp_path, text, complaint):
    (tmp_path / "daemon.toml").write_bytes(text)
    flags = ["--broker", broker.url, "--state", tmp_path, "--config", tmp_path / "daemon.toml"]
    message = run("serve", "casino", *flags, status=2).stderr
    assert "daemon.toml" in message
    assert complaint in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["nonsense.toml"], "no such file"),
        (["casino", "--topic", "#"], "its own output"),
        (["casino", "--lag", 10**12], "lag"),
        (["casino", "--only", "decisions"], "not a type of record"),
        (["casino", "--http", "host"], "HOST:PORT"),
    ],
)
def test_a_wrong_call_is_refused_before_a_store_is_made(broker, tmp_path, flags, complaint):
    outcome = run("serve", *flags, "--broker", broker.url, "--state", tmp_path / "s", status=2)
    assert complaint in outcome.stderr
    assert not (tmp_path / "s").exists()


def test_the_annotated_configuration_shows_every_flag_with_its_true_default(tmp_path):
    text = re.sub(r"^#(?=\w)", "", (CONFIG / "streamhmm.toml").read_text(), flags=re.MULTILINE)
    for name in ("password", "ca.crt", "client.crt", "client.key"):
        (tmp_path / name).touch()
    (tmp_path / "all.toml").write_text(text)
    shown, defaults = parse("--config", tmp_path / "all.toml"), parse("casino")
    assert len(tomllib.loads(text)) == len(defaults)
    for name, default in defaults.items():
        assert default in (shown[name], None, ()), name


def test_the_mosquitto_examples_let_the_daemon_work_and_queue_qos_0(start_broker, serve):
    lines = (CONFIG / "mosquitto.conf").read_text().splitlines()
    settings = dict(line.split(" ", 1) for line in lines if line and not line.startswith("#"))
    del settings["listener"], settings["persistence_location"]
    broker = start_broker(**settings, acl_file=CONFIG / "mosquitto.acl")
    daemon = serve(broker, "--username", "streamhmm", "--home-assistant")
    daemon.stop()
    operator = broker.client(*OUTPUT, login=("operator", None))
    device = broker.client(login=("table-0", None))
    send(device, rolls(10), qos=0)
    send(device, [("someone-else", b"6")])
    daemon.start()
    assert finish(operator) == uninterrupted(rolls(10))


@pytest.mark.parametrize("fault", ["truncated", "unwritable"])
def test_it_starts_with_a_kernel_cache_that_is(broker, serve, tmp_path, fault):
    """The daemon runs a copy of the package, whose cache can be spoilt in private."""
    expected = uninterrupted(rolls(5))  # Which also fills the cache that is copied.
    package = tmp_path / "streamhmm"
    uncached = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(streamhmm.__file__).parent, package, ignore=uncached)
    cache = package / "engine" / "__pycache__"
    env = {"NUMBA_CACHE_DIR": ""}
    if fault == "truncated":
        shutil.copytree(Path(carry_stamps.stats.cache_path), cache, dirs_exist_ok=True)
        files = list(cache.glob("*.nb[ic]"))
        assert files
        for file in files:
            os.truncate(file, file.stat().st_size // 2)
    else:
        for module in list(package.rglob("__init__.py")):
            module.with_name("__pycache__").touch()  # A file in a folder's place stops even root.
        env |= dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(cache))
    client = broker.client(*OUTPUT)
    daemon = serve(broker, env=env, cwd=tmp_path)
    assert daemon.logged("compiling") if fault == "truncated" else not any(tmp_path.rglob("*.nbi"))
    send(client, rolls(5))
    assert finish(client) == expected


def test_only_takes_the_names_that_decode_takes(broker, serve):
    client = broker.client(*OUTPUT)
    serve(broker, "--only", "alert_end")
    send(client, [("cheat", [6] * 50)])
    assert ask(client, "reset", stream="cheat")["ok"]
    assert [record["type"] for record in finish(client)] == ["alert", "alert_end"]
