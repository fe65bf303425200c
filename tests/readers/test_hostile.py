"""No bytes cause a traceback, a hang or a crash."""

import random
import struct

import pytest

from streamhmm.engine import Engine, Options
from streamhmm.readers import Reader
from tests.support.forms import FORMS, MODELS, piped
from tests.support.hostile import SEEDS, TARGETS

PIECES = [
    *(bytes([byte]) for byte in b'\0\t\n\r "#,-.0169:;=>[\\]e{|}\x1b\x80\xff'),
    *b'NA null NaN -inf 1e999 1e-400 true "" [] {} \\ud800 \xef\xbb\xbf \xe2\x80\xa8 1/0'.split(),
    b"9" * 5_000,
    b"[" * 2_000,
    *(struct.pack("<d", number) for number in (float("nan"), float("inf"), -1e308, 1e18, 5e-324)),
]

#: What scripts/fuzz has found, cut down.
FINDINGS = {
    "a piece of a pipe that is half a character": ("reader", b"\x00\x04\x016\xc3\xa96"),
}


@pytest.mark.parametrize(("target", "data"), FINDINGS.values(), ids=FINDINGS)
def test_what_fuzzing_found_stays_mended(target, data):
    TARGETS[target](data)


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


@pytest.mark.parametrize("name", [name for name in FORMS if type(FORMS[name].text) is str])
def test_bulk_reading_agrees_with_reading_line_by_line(name):
    """The form is settled by the clean start, so only the paths for the damaged rest differ."""
    form, rng = FORMS[name], random.Random(name)

    def observed(pieces):
        engine = Engine(MODELS[form.model], Options(lag=0, missing=form.options().missing))
        with piped(pieces):
            steps = map(engine.feed, Reader([], form.options(), engine.model.emission))
            found = [record for step in steps for records in step for record in records.dicts()]
        return [
            (each["stream"], each.get("line"), each.get("obs"), each.get("time")) for each in found
        ]

    start = form.data.rstrip(b"\r\n") + b"\n"
    for _ in range(4):
        rest = mutated(b"".join(start.splitlines(keepends=True)[-8:]), rng) + b"\n"
        assert observed([start, rest]) == observed([start, *rest.splitlines(keepends=True)]), rest
