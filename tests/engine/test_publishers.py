"""Publishers that wrap, repeat, reorder, skip, restart and send wild numbers."""

import math
import random
from collections import Counter

import pytest

from streamhmm import HMM, Gaussian
from streamhmm.engine import Options, Parser, Sequencer
from streamhmm.engine.counts import dropped
from streamhmm.engine.events import Message, Tick
from tests.support.engine import counted, disturbed, parse, payload, pick

MODEL = HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], Gaussian([0, 500], [1e5, 1e5]))


def publisher(rng, name):
    """Its messages as they arrive, and the observations of those with true numbers, by run.

    Every observation is a new one, so that each message can be followed.
    """
    modulus = rng.choice([2**8, 2**16, 2**32, 2**62])
    seq = rng.choice([0, 1, min(modulus, 2**32) - 100])
    sent, runs, calm = [], [[]], 0
    for obs in range(700):
        luck, message = rng.random(), {"stream": name, "obs": obs, "seq": seq}
        calm += 1
        # A restart or a wild number right at a wrap, or on the heels of another, is ambiguous.
        at_a_wrap = 215 < seq < 260 or 0 <= min(modulus, 2**32) - seq < 1100 * (modulus > 2**8)
        plain = calm > 25 and seq > 40 and obs < 690 and not at_a_wrap
        if luck < 0.01 and plain:
            message["seq"], seq, calm = 0, 0, 0
            runs.append([])
        elif luck < 0.03 and plain:
            wild = rng.choice([2**32 - 1, seq + 5000, seq + rng.randrange(20, 100), seq - 20])
            sent.append(message | {"seq": wild})
            calm = 0
            continue
        runs[-1].append(obs)
        seq = (seq + 1 + (rng.randrange(4) if 0.03 < luck < 0.06 and calm > 8 else 0)) % modulus
        overtaken = rng.randrange(4) if 0.06 < luck < 0.16 and calm > 8 else 0
        sent.insert(len(sent) - overtaken, message)
        if 0.16 < luck < 0.22 and calm > 12:
            sent += sent[-rng.randrange(1, 6) :]
    return sent, runs


def traffic(rng, clocked):
    publishers = {name: publisher(rng, name) for name in "xyz"}
    turns = [name for name, (sent, _) in publishers.items() for _ in sent]
    rng.shuffle(turns)
    queues = {name: iter(sent) for name, (sent, _) in publishers.items()}
    events, now = [], 1000.0
    for name in turns:
        events.append(Message(now if clocked else math.nan, None, payload(next(queues[name]))))
        now += rng.choice([0.01] * 30 + [2])
        if clocked and rng.random() < 0.2:
            events.append(Tick(now))
    return publishers, events


@pytest.mark.parametrize("seed", range(24))
def test_each_message_is_decoded_once_or_dropped_as_a_repeat_or_reported(seed):
    rng = random.Random(seed)
    reorder, clocked = [(1, False), (1, True), (0, False)][seed % 3]
    publishers, events = traffic(rng, clocked)
    options = Options(lag=3, reorder=reorder)
    outputs, saved = disturbed(MODEL, options, events)
    records = parse(outputs)
    copies = 0
    for name, (sent, runs) in publishers.items():
        own = [each for each in records if each["stream"] == name]
        decoded = [each for each in pick(own, "posterior", "epoch", "obs") if each[1] is not None]
        times = Counter(obs for _, obs in decoded)
        reported = {int(each.split(",")[1][6:]) for each in pick(own, "error", "input")}
        assert max(times.values()) == 1
        assert reported | set(times) == {each["obs"] for each in sent}
        copies += len(sent) - len({each["obs"] for each in sent})
        if reorder and not clocked:  # No wait ran out, so only the wild ones are lost.
            true = [(epoch, obs) for epoch, run in enumerate(runs) for obs in run]
            # A wild number may pass for one that was skipped.
            assert [each for each in decoded if each in true] == true
    assert 0 < sum(dropped(counted(outputs)).values()) <= copies

    again, saved_again = disturbed(MODEL, options, events, rng)
    assert [m for each in again for m in each.messages()] == [
        m for each in outputs for m in each.messages()
    ]
    assert (saved_again, +counted(again)) == (saved, +counted(outputs))


@pytest.mark.parametrize("seed", range(4))
def test_the_sequencer_puts_them_in_the_same_order(seed):
    _, events = traffic(random.Random(seed), clocked=False)
    options = Options(reorder=1)
    records = parse(disturbed(MODEL, options, events)[0])
    sequencer, found = Sequencer(options), []
    batches = [Parser().messages(events[at : at + 50]) for at in range(0, len(events), 50)]
    for part in [
        *(part for batch in batches for part in sequencer.feed(batch)),
        *sequencer.finish(),
    ]:
        if not isinstance(part, str):
            rows = enumerate(zip(part.streams, part.values, strict=True))
            found += [each for row, each in rows if row not in part.rejected]
    assert found == pick(records, "posterior", "stream", "obs")
