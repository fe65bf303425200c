"""Replaying what mosquitto_sub prints."""

import gzip
import json
import random
import subprocess

import pytest

from streamhmm.recording.capture import read_json_capture
from tests.support.broker import PATIENCE, program
from tests.support.cli import run
from tests.support.daemon import distinct, uninterrupted

MESSAGES = [
    ("a", b"6"),
    ("floor 2/b", b'{"seq": 1, "obs": 3, "note": "} ["}'),
    ("a", b"[1, 6, 6]"),
    ("floor 2/b", b'{\n  "seq": 2,\n  "obs": 6,\n  "unit": "m/s"\n}'),
    ("a", b"5\n"),
    ("a", b'"2"'),
    ("a", b""),
]


def streams_and_rolls(outcome):
    return [(record["stream"], record["obs"]) for record in outcome.records("posterior")]


def without_places(records):
    return distinct(
        {k: v for k, v in each.items() if k not in ("file", "line")} for each in records
    )


@pytest.mark.parametrize("style", [["-v"], ["-F", "%j"]])
def test_a_real_capture_gives_the_engines_records(broker, tmp_path, style):
    client = broker.client()
    client.publish("streamhmm/status", "online", retain=True)
    client.drain()
    command = [program("mosquitto_sub"), "-h", "127.0.0.1", "-p", str(broker.port), *style]
    command += ["-t", "streamhmm/#", "-C", str(len(MESSAGES) + 1), "-W", str(PATIENCE)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as subscriber:
        captured = subscriber.stdout.readline()
        for stream, payload in MESSAGES:
            client.publish(f"streamhmm/in/{stream}", payload)
        captured += subscriber.stdout.read()
    (tmp_path / "capture.gz").write_bytes(gzip.compress(captured))
    outcome = run("replay", "casino", tmp_path / "capture.gz", status=None)
    assert without_places(outcome.records()) == uninterrupted(MESSAGES)
    if style != ["-v"]:
        assert all(each.at > 1e9 for each in read_json_capture(captured.splitlines(keepends=True)))


def test_other_topics_are_streams_whole_or_as_a_filter_says():
    capture = b"floor/1/die 6\nfloor/1/temp 2\nfloor/2/die 3\n"
    whole = run("replay", "casino", stdin=capture)
    assert streams_and_rolls(whole) == [("floor/1/die", 6), ("floor/1/temp", 2), ("floor/2/die", 3)]
    chosen = run("replay", "casino", "--topic", "floor/+/die", stdin=capture)
    assert streams_and_rolls(chosen) == [("1", 6), ("2", 3)]
    assert "passed over 1 messages" in chosen.stderr
    assert "--topic" in run("replay", "casino", "--topic", "x/+", stdin=capture, status=2).stderr


def test_topic_makes_a_capture_of_what_does_not_look_like_one():
    outcome = run("replay", "casino", "--topic", "dice", stdin=b"dice 6\n")
    assert streams_and_rolls(outcome) == [("default", 6)]


def test_requests_in_a_capture_are_followed():
    capture = b'streamhmm/in/a 6\nstreamhmm/request/flush {"stream": "a"}\nstreamhmm/in/a 6\n'
    assert [r["epoch"] for r in run("replay", "casino", stdin=capture).records("decision")] == [
        0,
        1,
    ]


def test_retained_input_is_not_counted():
    line = {"tst": 1, "topic": "streamhmm/in/a", "payloadlen": 1}
    lines = [line | {"retain": 1, "payload": "6"}, line | {"retain": 0, "payload": 2}]
    outcome = run("replay", "casino", stdin="".join(f"{json.dumps(each)}\n" for each in lines))
    assert streams_and_rolls(outcome) == [("a", 2)]


def test_a_bad_payload_is_reported_with_its_line_and_spares_the_next():
    capture = b'dice/a 6\ndice/a {"obs": \ndice/a 1\nnonsense\ndice/a \xff\ndice/a 2\n'
    outcome = run("replay", "casino", stdin=capture, status=1)
    assert [error["line"] for error in outcome.records("error")] == [2, 4, 5]
    assert streams_and_rolls(outcome) == [("dice/a", 6), ("dice/a", 1), ("dice/a", 2)]


@pytest.mark.parametrize(
    "line",
    [b'dice/a {"obs": 6}\n', b'{"tst": 1, "topic": "dice/a", "payloadlen": 1, "payload": "6"}\n'],
)
def test_a_cut_off_last_line_is_left_out_and_no_damage_gives_a_traceback(line):
    outcome = run("replay", "casino", stdin=line * 2 + line[:-4])
    assert len(outcome.records("posterior")) == 2
    assert "cut off" in outcome.stderr
    generator = random.Random(0)
    for _ in range(150):
        damaged = bytearray(line * 3)
        at = generator.randrange(len(damaged))
        damaged[at : at + 2] = generator.choice(
            [b"", b"\n", b" ", b"[" * 3000, b"\xff", b"\\ud800"]
        )
        assert run("replay", "casino", stdin=bytes(damaged), status=None).status in (0, 1, 2)
