"""Recordings made without a daemon, beside the records that its engine would have given."""

import random

from streamhmm import load
from streamhmm.engine import Options
from streamhmm.engine.configuration import Configuration
from streamhmm.engine.events import Message
from streamhmm.engine.fleet import Fleet
from streamhmm.engine.playback import play
from streamhmm.recording.recorder import Recorder


def messages(count, seed=0, start=0.0, interval=0.0):
    generator = random.Random(seed)
    return [
        Message(
            start + i * interval, generator.choice("abc"), b"%d" % min(generator.randint(1, 8), 6)
        )
        for i in range(count)
    ]


def record(path, *parts, model="casino", origin="store", configuration=None, **options):
    """Writes each list of events as a part, and returns each part's records as text."""
    engine, texts = Fleet(configuration or Configuration.of(load(model), Options(**options))), []
    recorder, position = Recorder(path, origin), 0
    for events in parts:
        states = [(name, engine.streams.export(name)) for name in engine.streams.names()]
        recorder.start_part(position, engine.configuration, states)
        recorder.write(position + 1, events)
        position += len(events)
        texts.append(b"".join(records.jsonl() for records in play(engine, events)).decode())
    recorder.close()
    return texts


def parts_of(path):
    return sorted(path.parent.glob(f"{path.stem}*{path.suffix}"))
