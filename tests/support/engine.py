"""Driving an engine from tests."""

import json

import numpy as np

from streamhmm import HMM, Categorical
from streamhmm.engine import Engine, Options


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


def decode(model, messages, **options):
    """Every record of these messages and of the flush after them."""
    engine = Engine(model, Options(**options))
    return send(engine, *messages) + parse(engine.flush())


def pick(records, kind, *fields):
    rows = [tuple(each.get(field) for field in fields) for each in records if each["type"] == kind]
    return [row[0] for row in rows] if len(fields) == 1 else rows


class Shelf(dict):
    """An archive in a dictionary."""

    def load(self, name):
        return self.get(name)

    def names(self):
        return list(self)

    def save(self, engine):
        dirty = engine.streams.dirty()
        self.update((name, engine.streams.export(name)) for name in dirty)
        engine.streams.mark_clean(dirty)

    def evict(self, engine, keep=0):
        self.save(engine)
        for name in engine.streams.oldest(keep):
            engine.streams.evict(name)
