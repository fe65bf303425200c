"""Several models in one daemon, and the configurations for real devices."""

import shutil
from pathlib import Path

import pytest

from streamhmm import load
from tests.support.broker import wait_until
from tests.support.cli import run
from tests.support.daemon import ask, finish, send

CONFIG = Path(__file__).parents[2] / "config"
OUTPUT = ("streamhmm/out/#", "streamhmm/response/#")
NOON = "2027-01-02T12:00:05"


def epochs(records):
    return [(r["stream"], r["epoch"], r["t"]) for r in records if r["type"] == "decision"]


@pytest.fixture
def models(tmp_path):
    (folder := tmp_path / "models").mkdir()
    load("casino").save(folder / "default.toml")
    load("casino").save(folder / "a.toml")
    load(CONFIG / "plug.toml").replace(every=None, hold=None).save(folder / "plug.toml")
    return folder


def test_reloading_one_model_begins_new_epochs_only_for_its_streams(broker, serve, models):
    client, messages = broker.client(*OUTPUT), [("a", b"6"), ("b", b"6"), ("plug", {"power": 2})]
    daemon = serve(broker, "--idle", "0", model=models)
    send(client, messages)
    ask(client, "flush", stream="nobody")
    load("casino").replace(start=[0.9, 0.1]).save(models / "a.toml")
    assert ask(client, "reload")["ok"]
    daemon.kill()
    daemon.start()
    send(client, messages)
    assert epochs(finish(client)) == [
        *[("a", 0, 0), ("a", 1, 0)],
        *[("b", 0, 0), ("b", 0, 1)],
        *[("plug", 0, 0), ("plug", 0, 1)],
    ]


def test_streams_of_several_models_move_to_another_store(broker, serve, models, tmp_path):
    client, messages = broker.client(*OUTPUT), [("a", b"6"), ("plug", {"power": 2})]
    first = serve(broker, model=models)
    send(client, messages)
    ask(client, "flush", stream="nobody")
    first.stop()
    run("state", "export", tmp_path / "moved", "--state", first.state, "--move")
    run("state", "import", tmp_path / "moved", "--state", tmp_path / "state")
    assert len(run("state", "list", "--state", tmp_path / "state").records()) == 2
    serve(broker, model=models, folder=tmp_path)
    send(client, messages)
    assert epochs(finish(client)) == [("a", 0, 0), ("a", 0, 1), ("plug", 0, 0), ("plug", 0, 1)]


ZIGBEE = [
    ("zigbee2mqtt/door", {"contact": True, "battery": 90, "last_seen": f"{NOON}Z"}),
    ("zigbee2mqtt/washer", {"power": 480.5, "state": "ON", "last_seen": f"{NOON}Z"}),
]
TASMOTA = [
    ("tele/attic/SENSOR", {"Time": NOON, "AM2301": {"Temperature": 4.5}}),
    ("tele/dryer/SENSOR", {"Time": NOON, "ENERGY": {"Power": 480, "Voltage": 231}}),
]
ESPHOME = [("kettle/sensor/uptime/state", "86400"), ("kettle/sensor/power/state", "480.5")]


@pytest.mark.parametrize(
    ("name", "messages", "states"),
    [
        ("zigbee2mqtt", ZIGBEE, {"washer": "running"}),
        ("tasmota", TASMOTA, {"dryer": "running"}),
        ("esphome", ESPHOME, {"kettle": "running"}),
        (
            "routes",
            [*ZIGBEE, *TASMOTA, ("casino/7/rolls", [6, 6])],
            {"washer": "running", "dryer": "running", "7": "loaded"},
        ),
    ],
)
def test_the_examples_decode_their_devices_and_pass_over_others(
    broker, serve, name, messages, states
):
    client = broker.client(*OUTPUT)
    daemon = serve(broker, "--config", CONFIG / f"{name}.toml", "--http", "0", model=None)
    for topic, payload in messages:
        client.publish(topic, payload)
    assert finish(client) == []
    assert {r["stream"]: r["state"] for r in client.records("streamhmm/out/+/state")} == states
    assert daemon.metric('ignored_total{reason="passed_over"}') == len(messages) - len(states)


def test_it_says_so_when_no_message_ever_has_the_models_fields(broker, serve):
    client = broker.client(*OUTPUT)
    flags = ["--config", CONFIG / "zigbee2mqtt.toml", "--http", "0", "--warn-silence", "0.1"]
    daemon = serve(broker, *flags, model=None)
    for _ in range(50):
        client.publish(*ZIGBEE[0])
    daemon.wait_for_log("messages are arriving, but none")
    assert daemon.get("healthz")[0] == 503
    client.publish(*ZIGBEE[1])
    wait_until(lambda: daemon.get("healthz")[0] == 200)


def test_a_reload_takes_a_routes_options_but_not_its_topic(broker, serve, tmp_path):
    shutil.copy(CONFIG / "plug.toml", tmp_path)
    text, file = (CONFIG / "routes.toml").read_text(), tmp_path / "routes.toml"
    file.write_text(text)
    client = broker.client(*OUTPUT)
    serve(broker, "--config", file, model=None)
    file.write_text(text.replace("casino/+", "hall/+"))
    assert "takes a restart" in ask(client, "reload")["error"]
    file.write_text(text.replace("lag = 32", 'lag = 0\nonly = "decision"'))
    assert ask(client, "reload")["ok"]
    client.publish("casino/7/rolls", b"6")
    assert epochs(client.wait_for(1)) == [("7", 0, 0)]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('[route]\ntopic = "a/+"', "double brackets"),
        ('[[route]]\nmodel = "casino"', "route 1 needs a topic"),
        ('[[route]]\ntopic = "a/+"', "route 1 needs a model"),
        ('[[route]]\ntopic = "a/+"\nlagg = 1', "route 1: there is no setting 'lagg'"),
        ('[[route]]\ntopic = "a/+"\nhttp = 80', "put it before the first [[route]]"),
        ('[[route]]\ntopic = "a/+"\nonly = "all"', "not a type of record"),
        ('model = "casino"\n[[route]]\ntopic = "a/+"\n[[route]]\ntopic = "a/b"', "overlap"),
        ("lag = 1", "MODEL"),
    ],
)
def test_a_wrong_route_is_named(broker, tmp_path, text, complaint):
    (tmp_path / "daemon.toml").write_text(text)
    flags = ["--broker", broker.url, "--state", tmp_path, "--config", tmp_path / "daemon.toml"]
    assert complaint in run("serve", *flags, status=2).stderr
