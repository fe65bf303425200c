import json
import re
from pathlib import Path

import pytest

from streamhmm import load
from streamhmm.daemon.journal import JournalledEngine
from streamhmm.daemon.store import Entry, Store
from streamhmm.engine import Options
from streamhmm.engine.configuration import Configuration
from streamhmm.engine.events import Message
from tests.support.broker import wait_until
from tests.support.cli import run
from tests.support.daemon import ask, distinct, heard, rolls, send

CONFIG = Path(__file__).parents[2] / "config"


def test_two_daemons_give_the_records_of_one_while_a_stream_moves_between_them(
    start_broker, serve, tmp_path
):
    together, apart = start_broker(), start_broker()
    clients = [each.client("streamhmm/out/#", "streamhmm/response/#") for each in (together, apart)]
    serve(together, "--topic", "casino/hall-1/+", "--topic", "casino/hall-2/+")
    halls = {
        hall: serve(apart, "--config", CONFIG / f"{hall}.toml", "--http", "0")
        for hall in ("hall-1", "hall-2")
    }
    places = {f"table-{number}": f"hall-{number % 2 + 1}" for number in range(6)}
    messages = rolls(1200, streams=6, numbered=True)

    def play(part):
        for client in clients:
            for stream, payload in part:
                client.publish(f"casino/{places[stream]}/{stream}", payload)

    play(messages[:600])
    for hall, daemon in halls.items():
        ask(clients[1], "flush", hall, stream="none")
        daemon.stop()
    moved = tmp_path / "moved.jsonl"
    run("state", "export", moved, "--state", halls["hall-1"].state, "--stream", "table-0", "--move")
    run("state", "import", moved, "--state", halls["hall-2"].state)
    assert names(halls["hall-1"].state) == ["table-2", "table-4"]
    places["table-0"] = "hall-2"
    play(messages[600:])
    for hall, daemon in halls.items():
        daemon.start()
        assert ask(clients[1], "flush", hall, all=True)["ok"]
    assert ask(clients[0], "flush", all=True)["ok"]

    one, two = (heard(client) for client in clients)
    assert distinct(two) == distinct(one)
    assert len(two) == len(one) >= 2400


def test_an_open_alert_moves_to_the_second_daemons_page(broker, serve, tmp_path):
    def alerts(daemon, count):
        def listed():
            items = json.loads(daemon.get("api/alerts?open=true")[1])["items"]
            return [[item[key] for key in ("id", "since", "evidence", "reason")] for item in items]

        wait_until(lambda: len(listed()) == count, f"{count} open alerts", pause=0.1)
        return listed()

    client, moved = broker.client("streamhmm/response/#"), tmp_path / "moved.jsonl"
    first = serve(broker, "--http", "0")
    send(client, [("cheat", [6] * 50), ("honest", [1, 2, 3])])
    (alert,) = alerts(first, 1)
    first.stop()
    run("state", "export", moved, "--state", first.state, "--stream", "cheat", "--move")
    run("state", "import", moved, "--state", tmp_path / "second" / "state")
    assert alerts(first.start(), 0) == []
    first.stop()
    second = serve(broker, "--http", "0", folder=tmp_path / "second")
    assert alerts(second, 1) == [alert]
    assert ask(client, "reset", stream="cheat")["ok"]
    assert alerts(second, 0) == []


def names(folder):
    return [record["stream"] for record in run("state", "list", "--state", folder).records()]


def make_store(folder, *streams, lag=32, stopped_cleanly=True):
    with Store(folder) as store:
        journal = JournalledEngine(store, Configuration.of(load("casino"), Options(lag=lag)))
        entry = Entry([Message(0.0, stream, b"[6, 6, 6]") for stream in streams])
        journal.append(entry)
        list(journal.apply(entry))
        if stopped_cleanly:
            journal.checkpoint()
    return folder


@pytest.fixture
def export(tmp_path):
    source, file = make_store(tmp_path / "source", "a/1", "a/2", "b", "[b]"), tmp_path / "export"
    run("state", "export", file, "--state", source, "--stream", "a/*", "--stream", "[b]")
    return file


def test_a_new_store_takes_an_export_and_the_source_keeps_its_streams(export, tmp_path):
    run("state", "import", export, "--state", tmp_path / "new")
    assert names(tmp_path / "new") == ["[b]", "a/1", "a/2"]
    assert len(names(tmp_path / "source")) == 4


def test_an_import_is_all_or_nothing(export, tmp_path):
    taken = make_store(tmp_path / "taken", "a/2")
    assert "--replace" in run("state", "import", export, "--state", taken, status=2).stderr
    assert names(taken) == ["a/2"]
    run("state", "import", export, "--state", taken, "--replace")
    assert len(names(taken)) == 3

    other = make_store(tmp_path / "other", "c", lag=5)
    assert "same model" in run("state", "import", export, "--state", other, status=2).stderr
    assert names(other) == ["c"]


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[:-20], "cut off"),
        (lambda data: data[: data.rindex(b"\n", 0, -1) + 1], "cut off"),
        (lambda data: data[: data.index(b"\n") + 1], "cut off"),
        (lambda data: b"6\n6\n", "opening line"),
        (lambda data: re.sub(rb'"format":\d,"origin"', b'"format":99,"origin"', data), "upgrade"),
        (lambda data: data + b'{"event":"message","at":0,"payload":"6"}\n', "not an export"),
    ],
)
def test_a_spoilt_export_is_refused(export, tmp_path, spoil, complaint):
    target = make_store(tmp_path / "target", "c")
    export.write_bytes(spoil(export.read_bytes()))
    assert complaint in run("state", "import", export, "--state", target, status=2).stderr
    assert names(target) == ["c"]


def test_an_export_never_overwrites_or_guesses(export, tmp_path):
    before, source = export.read_bytes(), tmp_path / "source"
    assert "exists" in run("state", "export", export, "--state", source, "--move", status=2).stderr
    assert export.read_bytes() == before
    assert len(names(source)) == 4
    outcome = run("state", "export", tmp_path / "x", "--state", source, "--stream", "z", status=2)
    assert "no stream matches 'z'" in outcome.stderr
    assert "holds no daemon's state" in run("state", "list", "--state", tmp_path, status=2).stderr


def test_unpublished_results_stop_a_move_but_not_a_copy(tmp_path):
    crashed = make_store(tmp_path / "crashed", "a", stopped_cleanly=False)
    outcome = run("state", "export", tmp_path / "x", "--state", crashed, "--move", status=2)
    assert "did not stop cleanly" in outcome.stderr
    run("state", "export", tmp_path / "x", "--state", crashed)
    assert json.loads((tmp_path / "x").read_text().splitlines()[1])["stream"] == "a"
