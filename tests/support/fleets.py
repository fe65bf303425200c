"""Several models, and traffic for them."""

import json
import random
from collections import defaultdict

from streamhmm import HMM, Categorical, Gaussian, load
from streamhmm.engine import Options
from streamhmm.engine.configuration import Configuration, Route
from streamhmm.engine.events import Flush, Forget, Message, Tick
from streamhmm.model.folder import file_name

START = 1_800_000_000
CASINO = load("casino")
STICKY = [[0.9, 0.1], [0.1, 0.9]]
DIE = HMM([0.5, 0.5], STICKY, Categorical([[1 / 6] * 6, [0.5] + [0.1] * 5], range(1, 7)), "xy")
LEVEL = HMM([0.5, 0.5], STICKY, Gaussian([2, 5], [1, 1]), ["low", "high"])
MODELS = {"a": DIE, "b": LEVEL, "default": CASINO}
WAITING = Options(lag=3, reorder=5)
ROUTES = Configuration(
    (Route(MODELS, WAITING, "one"), Route({"a": LEVEL, "c": DIE}, Options(lag=1), "two"))
)


def reading(*features):
    """A model of these features."""
    means = [[0] * len(features), [5] * len(features)]
    emission = Gaussian(means, [[1] * len(features)] * 2, features=features)
    return HMM([0.5, 0.5], STICKY, emission, ["off", "on"])


TIMED = Configuration.of(
    {
        "a": LEVEL.replace(every="2s", hold="9s"),
        "b": LEVEL.replace(every="3s", hold="1m", combine="mean"),
        "default": CASINO.replace(hold="8s"),
    },
    Options(lag=3, reorder=5, max_delay=12, expire=25),
)


def folder_of(path, models):
    path.mkdir()
    for stream, model in models.items():
        model.save(path / file_name(stream))
    return path


def traffic(seed, count=300, routes=(None,), lists=True):
    """Numbered rolls with gaps, repeats, bad values, lists, ticks and requests."""
    rng, seqs, events = random.Random(seed), defaultdict(int), []

    def roll(stream):
        seqs[stream] += rng.choices([1, 0, 4], [20, 1, 1])[0]
        return {"stream": stream, "seq": seqs[stream], "obs": rng.choice([1, 2, 6, 6, 6, "x"])}

    for at in range(START, START + count):
        stream, luck, route = rng.choice("abcde"), rng.random(), rng.choice(routes)
        if luck < 0.06:
            events.append(rng.choice([Flush(at, stream), Forget(at, stream), Tick(at), Tick(at)]))
            continue
        payload = roll(stream)
        if luck > 0.97 and lists:
            payload = [payload, *(roll(rng.choice(stream + "ab")) for _ in range(3))]
        topic = stream if luck < 0.5 else None
        events.append(Message(at, topic, json.dumps(payload).encode(), route=route))
    return [*events, Flush(START + count, None)]
