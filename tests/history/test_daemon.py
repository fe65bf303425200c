"""The daemon's history: its addresses, and that no kill or restart changes it."""

import json
import random
import shutil

import pytest

from streamhmm.daemon.history import FILE_NAME, JournalledHistory
from streamhmm.daemon.journal import JournalledEngine
from streamhmm.daemon.store import Entry, Store
from streamhmm.engine.events import Flush, Forget, Message
from streamhmm.history.database import HistoryError
from streamhmm.history.limits import Limits
from streamhmm.history.queries import History
from streamhmm.recording.format import Opening, read_recording
from tests.support.broker import wait_until
from tests.support.daemon import rolls, send
from tests.support.history import everything, fill, fleet_of


def ask(daemon, address):
    status, text = daemon.get(f"api/{address}")
    assert status == 200, text
    return json.loads(text)


def counted(daemon):
    status = ask(daemon, "status")
    return status["observations"] + status["rejected"]


def all_of(folder):
    with History(folder / FILE_NAME) as history:
        return everything(history)


def test_the_addresses_answer(broker, serve):
    daemon = serve(broker, "--http", "0")
    client = broker.client()
    send(client, [("table-1", b"6")] * 60 + [("table-2", b"9")])
    wait_until(lambda: counted(daemon) == 61, "the history")
    assert [item["stream"] for item in ask(daemon, "streams")["items"]] == ["table-1", "table-2"]
    (alert,) = ask(daemon, "alerts?stream=table-1&from=2020-01-01T00:00:00Z&open=true")["items"]
    assert alert["since_time"] <= alert["time"]
    assert ask(daemon, "alerts?to=2020-01-01T00:00:00Z")["items"] == []
    assert ask(daemon, "stretches?stream=&limit=5")["items"][0]["state"] == "loaded"
    page = ask(daemon, "observations?stream=table-1&limit=50")
    assert len(ask(daemon, f"observations?stream=table-1&after={page['next']}")["items"]) == 10
    assert daemon.get("api/observations.csv?stream=table-1")[1].count("\n") == 61
    for address, message in {
        "alerts?limit=many": "limit must be a whole number",
        "alerts?from=soon": "must be times",
        "alerts?strem=a": "'strem' is not an argument",
        "observations.csv": "needs the argument stream",
        "model?id=9": "there is no model 9",
    }.items():
        status, text = daemon.get(f"api/{address}")
        assert (status, message in text) == (400, True), text
    assert daemon.metric("history_bytes") > 0
    daemon.stop()


def test_kills_under_load_change_nothing(broker, serve, tmp_path):
    """The uninterrupted run plays the recording, so that it has the same times of arrival."""
    daemon = serve(broker, "--http", "0", "--record", tmp_path / "input.jsonl")
    messages = rolls(6000, streams=7)
    messages[500::500] = [(stream, b"9") for stream, _ in messages[500::500]]
    client = broker.client()
    for start in range(0, len(messages), 1500):
        with daemon.paused():
            send(client, messages[start : start + 1500])
        wait_until(lambda: daemon.metric("observations_total") > 0, "decoding to begin")
        if start == 1500:
            wait_until(lambda: counted(daemon) > 1500, "a commit of the history")
        daemon.kill()
        daemon.start()
    wait_until(lambda: counted(daemon) >= len(messages), "the history")
    daemon.stop()

    with (tmp_path / "input.jsonl").open("rb") as lines:
        events = [each for each in read_recording(lines, "input") if not isinstance(each, Opening)]
    assert sum(isinstance(event, Message) for event in events) == len(messages)
    fill(tmp_path / FILE_NAME, fleet_of(), [events])
    found = all_of(daemon.state)
    assert found["alerts"]
    assert found == all_of(tmp_path)


def run(folder, entries, fate=lambda: None, kept=True):
    """Commits the entries in one life, which `fate` may end as a kill does. Returns the rest."""
    with Store(folder) as store, JournalledHistory(store, Limits()) as history:
        journal = JournalledEngine(store, fleet_of().configuration, None, history if kept else None)
        for _, entry in journal.replay_confirmed():
            list(journal.apply(entry))
        for done, events in enumerate(entries, 1):
            journal.append(entry := Entry(events, confirmed=journal.entries))
            outputs, what = journal.apply(entry), fate()
            if what == "die in the entry":
                next(outputs, None)
                history.sync()
                return entries[done:]
            list(outputs)
            if what in ("commit", "die after a commit"):
                history.sync()
            if what == "checkpoint":
                journal.checkpoint()
            if what in ("die", "die after a commit"):
                return entries[done:]
        journal.checkpoint()
    return None


def some_entries(count=6000):
    messages = [Message(1e9 + n, *pair) for n, pair in enumerate(rolls(count, streams=5))]
    entries = [messages[start : start + 50] for start in range(0, count, 50)]
    entries.insert(40, [Flush(1e9 + 2000, "table-1")])
    entries.insert(81, [Forget(1e9 + 4000, "table-2")])
    return entries


def test_a_death_at_any_step_changes_nothing(tmp_path):
    run(tmp_path / "whole", some_entries())
    generator, rest = random.Random(0), some_entries()
    fates = [None, None, "commit", "checkpoint", "die", "die in the entry", "die after a commit"]
    while rest is not None:
        rest = run(tmp_path / "killed", rest, lambda: generator.choice(fates))
    assert all_of(tmp_path / "killed") == all_of(tmp_path / "whole")


def test_what_began_without_a_history_is_taken_in(tmp_path):
    def sent(stream, payload):
        return [[Message(1e9, stream, payload)] * 200]

    honest = json.dumps(random.Random(0).choices(range(1, 7), k=1200)).encode()
    recovering = [[Message(1e9, "recovers", honest)]]
    run(tmp_path, sent("recovers", b"6"))
    run(tmp_path, recovering + sent("cheats", b"6"), kept=False)
    run(tmp_path, recovering)
    found = all_of(tmp_path)
    assert [item["stream"] for item in found["streams"]] == ["cheats", "recovers"]
    assert {alert["stream"]: alert["ended_reason"] for alert in found["alerts"]} == {
        "cheats": None,
        "recovers": "it ended while no history was kept",
    }
    assert [(each["first"], each["last"]) for each in found["epochs"]] == [(1400, 2599), (0, 199)]


def test_another_stores_history_is_refused(tmp_path):
    run(tmp_path / "one", [])
    (tmp_path / "two").mkdir()
    shutil.copy(tmp_path / "one" / FILE_NAME, tmp_path / "two")
    with pytest.raises(HistoryError, match="another store"):
        run(tmp_path / "two", [])


def test_no_history_is_kept_when_it_is_off(broker, serve):
    daemon = serve(broker, "--http", "0", "--history", "off")
    assert daemon.get("api/alerts")[0] == 404
    assert not (daemon.state / FILE_NAME).exists()
