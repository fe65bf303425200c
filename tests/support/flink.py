"""Logs for the Flink tests, and ways to hold a job back or make it fail."""

import json
import random
import sys
import time
from collections import defaultdict
from itertools import chain
from pathlib import Path

import cloudpickle
from pyflink.datastream import MapFunction

from streamhmm import load

CASINO = load("casino")
STREAMS = 1000


def unreliable_messages(count, seed=0):
    """Numbered rolls on 1,000 streams, with cheats, repeats, gaps, restarts and bad input."""
    rng, seqs, messages = random.Random(seed), [0] * STREAMS, []
    for index in range(count):
        stream, luck = index % STREAMS, rng.random()
        if luck < 0.004:
            seqs[stream] = max(0, seqs[stream] + rng.choice([-999, -1, 2, 5000]))
        obs = 6 if stream % 50 == 0 else rng.randint(1, 6) if luck < 0.998 else "seven"
        messages.append({"stream": f"tâble-{stream}", "seq": seqs[stream], "obs": obs})
        if stream % 3 == 0:
            messages[-1]["time"] = index / 8
        if 0.5 < luck < 0.504:
            messages.append(messages[-1])
        seqs[stream] += 1
    return messages


def write_lines(path, messages):
    path.write_text("".join(json.dumps(message) + "\n" for message in messages))
    return path


def by_stream(lines):
    """Each stream's records, in the order given."""
    streams = defaultdict(list)
    for line in lines:
        streams[json.loads(line)["stream"]].append(line)
    return streams


def written(folder):
    """Each stream's committed records. Its share of each file keeps its order.

    After rescaling a stream continues in another file, so the shares are put in order by their
    latest observations.
    """

    def latest(lines):
        records = map(json.loads, lines)
        return max((each.get("epoch", -1), each.get("t", -1)) for each in records)

    shares = defaultdict(list)
    for part in folder.glob("part-*.jsonl"):
        for stream, lines in by_stream(part.read_text().split("\n")[:-1]).items():
            shares[stream].append(lines)
    return {stream: list(chain(*sorted(each, key=latest))) for stream, each in shares.items()}


def checkpoints(folder):
    return [int(path.parent.name[4:]) for path in Path(folder).glob("*/chk-*/_metadata")]


class Obstacle(MapFunction):
    """Passes elements on, but from the one numbered `at` it crawls until `folder`/go exists.

    With `fail`, it instead raises once, when a checkpoint that is past `at` has completed. It
    notes how many elements each attempt saw.
    """

    def __init__(self, folder, at, pause, fail=None):
        self.folder, self.at, self.pause, self.fail = folder, at, pause, fail

    def open(self, context):
        self.seen, self.attempt = 0, context.get_attempt_number()

    def map(self, value):
        self.seen += 1
        if self.seen == self.at:
            (self.folder / "reached").touch()
            self.before = max(checkpoints(self.fail), default=0) if self.fail else 0
        if self.seen >= self.at and not (self.folder / "go").exists():
            if self.fail and max(checkpoints(self.fail), default=0) > self.before + 1:
                (self.folder / "go").touch()
                raise RuntimeError("this task fails on purpose")
            time.sleep(self.pause)
        return value

    def close(self):
        (self.folder / f"attempt-{self.attempt}").write_text(str(self.seen))


# Flink's workers cannot import the tests.
cloudpickle.register_pickle_by_value(sys.modules[__name__])
