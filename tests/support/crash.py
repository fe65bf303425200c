"""Sends observations through a daemon that is killed again and again, and counts the damage."""

import json
import random
import time
from collections import Counter
from typing import NamedTuple

from streamhmm.engine.events import Message
from streamhmm.recording.format import read_recording
from tests.support.broker import Broker, wait_until
from tests.support.cli import run
from tests.support.daemon import Daemon, ask, distinct, heard, identity, rolls, send, uninterrupted

LAG = 32
FORMS = ("numbered", "wrapping", "bare", "timed")
#: Steps short enough that the clock ends many, before, between and after the blows.
_TIMED = ("--every", "0.25s", "--hold", "3s", "--lag", "2")


class Outcome(NamedTuple):
    decisions: int
    lost: int
    extra: int
    wrong: int
    #: Decisions that were published more than once, which is allowed.
    repeated: int
    replay_agrees: bool

    @property
    def exact(self):
        return not (self.lost or self.extra or self.wrong) and self.replay_agrees


def crash_run(
    folder,
    observations,
    streams,
    kills,
    restarts,
    form,
    version="5",
    seed=0,
):
    """Each kill, and each restart of the broker, comes at a random point in a burst of input."""
    generator = random.Random(seed)
    messages = _messages(observations, streams, seed, form)
    blows = ["kill"] * kills + ["restart"] * restarts
    generator.shuffle(blows)
    share = observations // len(blows)
    recording = ["--record", folder / "input.jsonl", "--record-size", observations / 50_000]
    timing = _TIMED if form == "timed" else ()
    flags = ["--mqtt-version", version, "--http", "0", *recording, *timing]
    with Broker(folder / "broker") as broker:
        listener = broker.client(
            "streamhmm/out/+/decision", "streamhmm/response/#", session="listener"
        )
        publisher = broker.client(session="publisher")
        with Daemon(broker.url, folder / "daemon", *flags) as daemon:
            for number, blow in enumerate(blows):
                committed = daemon.metric("messages_total")
                for stream, payload in messages[number * share : (number + 1) * share]:
                    publisher.publish(f"streamhmm/in/{stream}", payload)
                # A publisher's own retry would look like a new message, unless it has a `seq`.
                if blow == "restart" and form == "bare":
                    publisher.drain()
                moment = number * share + generator.randrange(share * 3 // 4)
                if form == "timed":
                    await_commits(daemon, committed + moment - number * share)
                    time.sleep(generator.choice([0, generator.random()]))  # Or among the ticks.
                else:
                    await_decisions(listener, messages[:moment])
                if blow == "kill":
                    daemon.kill()
                    daemon.start()
                else:
                    times_online = len(daemon.logged("online"))
                    broker.restart()
                    daemon.wait_for_log("online", times_online + 1)
                publisher.drain()
                wait_until(publisher.paho.is_connected)
            send(publisher, messages[len(blows) * share :])
            assert ask(listener, "flush", all=True) == {"ok": True}
            daemon.stop()
        published = heard(listener)

    replayed = run(
        "replay", "casino", *_parts(folder), *timing, "--no-flush", "--only", "decision"
    ).records()
    expected = {identity(r): r for r in _expected(messages, form, replayed)}
    received = {identity(record): record for record in published}
    # Where the clock makes the steps, only the recording can tell that a reading was lost.
    unrecorded = Counter(messages) - recorded(folder)
    return Outcome(
        decisions=len(received),
        lost=len(expected.keys() - received.keys()) + unrecorded.total(),
        extra=len(received.keys() - expected.keys()),
        wrong=sum(record != expected.get(identity(record), record) for record in published),
        repeated=len(published) - len(received),
        replay_agrees=distinct(replayed) == list(expected.values())
        and len(replayed) == len(expected),
    )


def recorded(folder):
    """How often each (stream, payload) pair is in the recording `input.jsonl`."""
    lines = [line for part in _parts(folder) for line in part.read_bytes().splitlines(True)]
    events = read_recording(lines, "the recording")
    return Counter((each.stream, each.payload) for each in events if isinstance(each, Message))


def _parts(folder):
    return [*sorted(folder.glob("input.*.jsonl")), folder / "input.jsonl"]


def _messages(observations, streams, seed, form):
    messages = rolls(observations, streams, seed, numbered=form != "bare")
    if form != "wrapping":
        return messages
    return [(stream, json.dumps(_wrapped(json.loads(text))).encode()) for stream, text in messages]


def _expected(messages, form, replayed):
    if form == "timed":
        return distinct(replayed)
    if form != "wrapping":
        return uninterrupted(messages, only=("decision",))
    # A counter that wraps must give the decisions of one that does not.
    bare = [(stream, b"%d" % json.loads(text)["obs"]) for stream, text in messages]
    return [_wrapped(r | {"seq": r["t"] + 1}) for r in uninterrupted(bare, only=("decision",))]


def _wrapped(record):
    return record | {"seq": record["seq"] % 256}


def await_commits(daemon, count):
    wait_until(lambda: daemon.metric("messages_total") >= count, f"{count} messages")


def await_decisions(listener, answered):
    """Returns as soon as the listener has all the decisions that these messages release."""
    wanted = sum(max(count - LAG, 0) for count in Counter(name for name, _ in answered).values())
    seen, read = set(), 0

    def enough():
        nonlocal read
        fresh = listener.messages[read:]
        read += len(fresh)
        seen.update(message.payload for message in fresh)
        return len(seen) >= wanted

    wait_until(enough, "the daemon to catch up")
