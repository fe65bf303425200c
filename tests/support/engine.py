"""Driving an engine from tests."""

import json
import math
from collections import Counter

import numpy as np

from streamhmm import HMM, Categorical
from streamhmm.engine import Engine, Options
from streamhmm.engine.events import Message


def model_m(symbols=("a", "b")):
    """Two sticky states. Any symbols after the first two are never emitted."""
    table = np.pad([[0.8, 0.2], [0.3, 0.7]], [(0, 0), (0, len(symbols) - 2)])
    return HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], Categorical(table, symbols))


def payload(message):
    return message if isinstance(message, bytes) else json.dumps(message).encode()


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def parse(outputs):
    """The records, read by a strict parser other than the one that wrote them."""
    text = b"".join(records.jsonl() for records in outputs).decode()
    return [json.loads(line, parse_constant=_refuse) for line in text.split("\n")[:-1]]


def send(engine, *messages, stream=None):
    streams = None if stream is None else [stream] * len(messages)
    return parse(engine.feed_payloads(list(map(payload, messages)), streams))


def deliver(engine, at, *messages, stream=None, feature=None):
    """As a daemon would, with a time of arrival."""
    arrived = [Message(at, stream, payload(each), feature) for each in messages]
    return parse(engine.feed(engine.parser.messages(arrived)))


def counted(outputs):
    total = Counter()
    for records in outputs:
        total.update(records.counts)
    return total


def disturbed(model, options, events, rng=None):
    """The outputs of messages and ticks, a flush, and the streams as saved before that flush.

    With `rng`, in random batches, with evictions and with restarts from the saved streams.
    """
    shelf, outputs, waiting = Shelf(), [], []
    engine = Engine(model, options, shelf)
    for event in [*events, None]:
        if not isinstance(event, Message) or (rng and rng.random() < 0.2):
            outputs += engine.feed(engine.parser.messages(waiting))
            waiting = []
            if rng and rng.random() < 0.4:
                shelf.evict(engine, keep=rng.randrange(3))
            if rng and rng.random() < 0.1:
                shelf.save(engine)
                count, engine = engine.streams.count, Engine(model, options, shelf)
                engine.streams.count = count
        if isinstance(event, Message):
            waiting.append(event)
        elif event is not None:
            outputs += engine.tick(event.at)
            assert (engine.next_deadline() or math.inf) > event.at
    shelf.save(engine)
    return [*outputs, *engine.flush()], dict(shelf)


def decode(model, messages, **options):
    """Every record of these messages and of the flush after them."""
    engine = Engine(model, Options(**options))
    return send(engine, *messages) + parse(engine.flush())


def pick(records, kind, *fields):
    rows = [tuple(each.get(field) for field in fields) for each in records if each["type"] == kind]
    return [row[0] for row in rows] if len(fields) == 1 else rows


class Shelf(dict):
    """An archive in a dictionary."""

    def __init__(self):
        self.due = {}

    def load(self, name):
        return self.get(name)

    def names(self):
        return list(self)

    def deadlines(self):
        return sorted(((n, at) for n, at in self.due.items() if at), key=lambda each: each[::-1])

    def save(self, engine):
        dirty = engine.streams.dirty()
        self.due.update((name, engine.streams.deadline(name)) for name in dirty)
        self.update((name, engine.streams.export(name)) for name in dirty)
        engine.streams.mark_clean(dirty)

    def evict(self, engine, keep=0):
        self.save(engine)
        for name in engine.streams.oldest(keep):
            engine.streams.evict(name)


def story(rng, values):
    """Unreliable publishers on a few streams, with flushes, forgetting and model changes."""
    seqs, sent, events = dict.fromkeys("wxyz", 0), [], []

    def message():
        name, luck = rng.choice("wxyz"), rng.random()
        if luck < 0.08 and sent:
            return rng.choice(sent[-8:])
        if luck < 0.16:
            seqs[name] = max(0, seqs[name] + rng.choice([-9999, -2, 1, 3, 2000]))
        seqs[name] += 1
        fields = {"stream": name, "obs": rng.choice(values)}
        if name != "w":
            fields["seq"] = seqs[name]
        if name in "wy" and rng.random() < 0.8:
            fields["time"] = rng.choice([len(sent), "x" * (len(sent) // 20)])
        if name == "z":
            fields["run"] = len(sent) // 300
        sent.append(fields)
        return fields

    for _ in range(500):
        luck = rng.random()
        if luck < 0.02:
            events.append((rng.choice(["flush", "forget"]), rng.choice("wxyz")))
        elif luck < 0.025:
            events.append(("lag", rng.choice([0, 3, 40])))
        elif luck < 0.15:
            events.append(payload([message() for _ in range(rng.randrange(8))]))
        else:
            events.append(payload(message() if luck < 0.95 else rng.choice(values)))
    return [*events, ("flush", None)]
