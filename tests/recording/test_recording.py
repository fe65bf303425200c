"""The recording format and its writer."""

import json
import random

import pytest

from streamhmm import load
from streamhmm.base.errors import StreamHMMError
from streamhmm.engine.configuration import Configuration
from streamhmm.engine.events import Change, Flush, Forget, Message, Resumed, SetAside, State, Tick
from streamhmm.recording.format import Opening, RecordingError, read_recording
from streamhmm.recording.recorder import Recorder
from tests.support.cli import run
from tests.support.recordings import messages, parts_of, record

CASINO = load("casino")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "night.jsonl"


def started(path, states=(), **settings):
    recorder = Recorder(path, "store", **settings)
    recorder.start_part(0, Configuration.of(CASINO), states)
    return recorder


def events_in(path):
    return list(read_recording(path.read_bytes().splitlines(keepends=True), path.name))


def test_every_event_and_any_payload_comes_back_unchanged(path):
    payloads = [b"6", b"", b"\xff\x00", b"a\r\nb\n", "é\u2028".encode(), b"\xed\xa0\x80", b'"\\']
    events = [Message(1.5, "a\nb", payload) for payload in payloads]
    events += [Message(2.0, None, b"1"), Flush(3.0, None), Flush(3.0, "a", False), Forget(4.0, "a")]
    events += [Message(4.0, "a", b"1", "door", True, "home/+"), Tick(4.5), Resumed(4.6, 30.0)]
    events.append(SetAside(4.7, "a", "it was too much"))
    recorder = started(path, [("a", b"\x00\xff")])
    recorder.write(1, [*events, Change(5.0, CASINO.to_bytes(), {"lag": 4})])
    opening, state, *read, change = events_in(path)
    assert (opening.format, opening.options["lag"]) == (2, 32)
    assert state == State(opening.at, "a", b"\x00\xff")
    assert read == events
    assert type(CASINO).from_bytes(change.model).fingerprint == CASINO.fingerprint
    assert json.loads(path.read_bytes().splitlines()[2])["payload"] == "6"


def test_every_part_is_for_its_owner_alone(tmp_path):
    record(tmp_path / "logs" / "night.jsonl", messages(2), messages(2))
    modes = [each.stat().st_mode & 0o777 for each in sorted(tmp_path.rglob("*"))]
    assert modes == [0o700, 0o600, 0o600]


def test_a_part_of_format_1_is_completed_and_then_left_for_a_new_one(path):
    started(path).close()
    path.write_text(path.read_text().replace('"format":2', '"format":1', 1))
    recorder = Recorder(path, "store")
    recorder.write(1, messages(2))
    assert recorder.full
    recorder.start_part(2, Configuration.of(CASINO), [])
    assert not recorder.full
    old, new = map(events_in, parts_of(path))
    assert (old[0].format, old[1:], new[0].format) == (1, messages(2), 2)


def test_a_crash_at_any_byte_is_completed_from_the_journal(path):
    recorder, events = started(path, [("a", b"state")]), messages(4)
    opening_length = path.stat().st_size
    recorder.write(1, events)
    recorder.close()
    whole = path.read_bytes()
    for length in range(opening_length, len(whole) + 1):
        path.write_bytes(whole[:length])
        recorder = Recorder(path, "store")
        recorder.write(1, events[:3])
        recorder.write(4, events[3:])
        recorder.close()
        assert (path.read_bytes(), recorder.position) == (whole, 4)


def test_events_that_do_not_continue_the_file_are_not_written(path):
    recorder = started(path)
    recorder.write(2, messages(3))
    assert recorder.position == 0
    assert [type(event) for event in events_in(path)] == [Opening]


@pytest.mark.parametrize(("origin", "tail"), [("another", b""), ("store", b"damage\n")])
def test_a_part_that_cannot_be_continued_is_set_aside_whole(path, origin, tail):
    record(path, messages(5))
    path.write_bytes(before := path.read_bytes() + tail)
    recorder = Recorder(path, origin)
    assert recorder.position is None
    recorder.start_part(9, Configuration.of(CASINO), [])
    assert path.with_name("night.000001.jsonl").read_bytes() == before


def test_only_events_fill_a_part_and_a_restart_remembers_them(path):
    recorder = started(path, [("a", bytes(5000))], max_bytes=1000)
    recorder.write(1, messages(5))
    recorder.close()
    recorder = Recorder(path, "store", max_bytes=1000)
    assert not recorder.full
    recorder.write(6, messages(15))
    recorder.close()
    assert recorder.full
    assert Recorder(path, "store", max_bytes=1000).full


def test_parts_sort_in_order_and_only_the_newest_are_kept(path):
    recorder = started(path, keep=2)
    for position in range(1, 5):
        recorder.start_part(position, Configuration.of(CASINO), [])
    assert [events_in(part)[0].position for part in parts_of(path)] == [2, 3, 4]
    assert len(list(path.parent.iterdir())) == 3


def test_numbering_goes_on_after_old_parts_were_gzipped(path):
    path.with_name("night.000007.jsonl.gz").touch()
    record(path, [], [])
    assert path.with_name("night.000008.jsonl").exists()


def test_another_file_is_never_overwritten(path):
    path.write_text("my notes")
    with pytest.raises(RecordingError, match="is no recording"):
        Recorder(path, "store")
    assert path.read_text() == "my notes"


def test_two_daemons_cannot_share_a_recording(path):
    first = started(path)
    with pytest.raises(RecordingError, match="another daemon"):
        Recorder(path, "other")
    first.close()


def test_a_newer_format_is_refused_by_reader_and_writer(path):
    path.write_text('{"event":"streamhmm-recording","format":3,"future":true}\n')
    assert "upgrade streamhmm" in run("replay", "casino", path, status=2).stderr
    with pytest.raises(StreamHMMError, match="format 3"):
        Recorder(path, "store")


def test_no_damage_to_a_recording_gives_a_traceback(path):
    change = Change(1.0, CASINO.to_bytes(), {"lag": 4})
    record(path, messages(40), [*messages(3), Flush(1.0, "a"), change, Forget(1.0, "b")])
    whole, generator, statuses = path.read_bytes(), random.Random(0), set()
    for _ in range(300):
        damaged = bytearray(whole)
        for _ in range(generator.randint(1, 3)):
            at = generator.randrange(len(damaged))
            damaged[at : at + generator.randint(0, 3)] = generator.choice(
                [b"", b"\n", b"-1", b"null", b"9" * 25, b'"', b"[" * 2000, b"\xff", b"\\ud800"]
            )
        path.write_bytes(damaged)
        statuses.add(run("replay", "casino", path, status=None).status)
    assert statuses == {0, 1, 2}
