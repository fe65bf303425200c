"""No bytes cause a traceback, a hang or a crash."""

import random
import struct

import pytest

from tests.support.hostile import SEEDS, TARGETS

PIECES = [
    *(bytes([byte]) for byte in b'\0\t\n\r "#,-.0169:;=>[\\]e{|}\x1b\x80\xff'),
    *b'NA null NaN -inf 1e999 1e-400 true "" [] {} \\ud800 \xef\xbb\xbf \xe2\x80\xa8 1/0'.split(),
    b"9" * 5_000,
    b"[" * 2_000,
    *(struct.pack("<d", number) for number in (float("nan"), float("inf"), -1e308, 1e18, 5e-324)),
]


def mutated(seed, rng):
    data = bytearray(seed)
    for _ in range(rng.choice((1, 1, 2, 4, 16))):
        at, piece = rng.randrange(len(data) + 1), rng.choice(PIECES)
        match rng.randrange(6):
            case 0:
                data[at:at] = piece
            case 1:
                data[at : at + len(piece)] = piece
            case 2:
                del data[at : at + rng.choice((1, 3, 20, 1_000))]
            case 3:
                data[at:at] = data[rng.randrange(len(data) + 1) :][:20]
            case 4:
                data[at : at + 1] = rng.randbytes(1)
            case 5:
                data[(at := rng.randrange(3)) : at + 1] = rng.randbytes(1)
    return bytes(data)


@pytest.mark.parametrize("target", TARGETS)
def test_mutated_input_is_taken_or_refused(target):
    rng, seeds = random.Random(6), list(SEEDS[target]())
    cases = [mutated(rng.choice(seeds), rng) for _ in range(1_500)]
    for data in [*seeds, *cases, *(rng.randbytes(rng.randrange(60)) for _ in range(200))]:
        try:
            TARGETS[target](data)
        except Exception as error:
            error.add_note(f"input: {data[:2_000]!r}")
            raise
