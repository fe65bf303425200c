"""Filling a history from events, and reading all of it back."""

import math
from itertools import groupby

from streamhmm import load
from streamhmm.engine import Configuration, Fleet, Options
from streamhmm.engine.events import Forget
from streamhmm.engine.playback import play
from streamhmm.history.writer import HistoryWriter


def fleet_of(models="casino", **options):
    models = load(models) if isinstance(models, str) else models
    return Fleet(Configuration.of(models, Options(**options)))


def fill(path, fleet, commits, **writing):
    """Each of `commits` is a list of events. Returns the records that they gave."""
    records = []
    with HistoryWriter(path, **writing) as writer:
        writer.configured(fleet.configuration)
        for events in commits:
            for _, run in groupby(events, type):
                entry = list(run)
                at = entry[-1].at
                writer.facts.time = None if math.isnan(at) else at
                for output in play(fleet, entry):
                    writer.write(output, at)
                    records += output.dicts()
            writer.forget(event.stream for event in events if isinstance(event, Forget))
            writer.commit()
    return records


def every(question, limit=10_000, **filters):
    items, after = [], None
    while True:
        page = question(**filters, after=after, limit=limit)
        items += page["items"]
        if (after := page["next"]) is None:
            return items


def everything(history):
    streams = every(history.streams, sparklines=True)
    names = [stream["stream"] for stream in streams]
    return {
        "status": history.status(),
        "streams": streams,
        "alerts": every(history.alerts),
        "stretches": every(history.stretches),
        "epochs": every(history.epochs),
        "rejections": [every(history.rejections, stream=name) for name in names],
        "observations": [every(history.observations, stream=name) for name in names],
    }
