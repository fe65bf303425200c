"""Without a model, input is put in order as the engine would."""

import random
from collections import defaultdict

import numpy as np
import pytest

from streamhmm import load
from streamhmm.engine import Batch, Engine, Parser, Sequencer
from tests.support.engine import pick, send, story


@pytest.mark.parametrize("seed", range(6))
def test_it_gives_the_engine_s_sequences_and_rejections(seed):
    rng = random.Random(seed)
    sent = [each for each in story(rng, [6, "6", 1, None]) if isinstance(each, bytes)]
    sent += [b"{x", b'{"obs": 1, "stream": []}', b'{"obs": 1, "seq": -1}']
    records = send(Engine(load("casino")), *sent)
    expected = defaultdict(lambda: defaultdict(list))
    for stream, epoch, obs in pick(records, "posterior", "stream", "epoch", "obs"):
        expected[stream][epoch].append(obs)

    sequencer, sequences, rejected = Sequencer(), defaultdict(lambda: [[]]), []
    for start in range(0, len(sent), 37):
        for step in sequencer.feed(Parser().payloads(sent[start : start + 37])):
            if isinstance(step, str):
                sequences[step].append([])
                continue
            for row, value in enumerate(step.values):
                stream = step.streams if isinstance(step.streams, str) else step.streams[row]
                if row in step.rejected:
                    rejected.append((stream, *step.rejected[row]))
                else:
                    sequences[stream][-1].append(value and int(value))
    assert {name: list(filter(None, each)) for name, each in sequences.items()} == {
        name: list(epochs.values()) for name, epochs in expected.items()
    }
    assert rejected == pick(records, "error", "stream", "input", "reason")


def test_arrays_keep_their_lines():
    batch = Batch(np.array([1, 2, 2, 3]), seqs=[0, 1, 1, 2], lines=np.arange(4))
    (step,) = Sequencer().feed(batch)
    assert (step.values.tolist(), step.lines.tolist()) == ([1, 2, 3], [0, 1, 3])
