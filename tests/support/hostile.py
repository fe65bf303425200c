"""Entry points that take any bytes. They may refuse them, but may not fail in another way.

The property tests mutate `SEEDS` blindly; scripts/fuzz does so guided by coverage.
"""

import contextlib
import io
import json
import tempfile
import zlib
from pathlib import Path

import numpy as np

from streamhmm import HMM, Decoder, MarkovChain, Multinomial, Poisson, StreamHMMError, load
from streamhmm.cli.writers import CsvWriter, TableWriter
from streamhmm.engine import Engine, Fields, Options
from streamhmm.model import model_path
from streamhmm.readers import Reader, ReadOptions
from tests.support.forms import FORMS, MODELS, ROLLS, piped

_MODELS = list(MODELS.values())
_READ_OPTIONS = [
    ReadOptions(),
    ReadOptions(("roll",), "table", "time"),
    ReadOptions(("2",), seq_column="1", missing=("-999",)),
    ReadOptions(label_column="2", split_on_blank=True),
    ReadOptions(chars=True, split_on_blank=True),
    ReadOptions(("sensor.value",), "id", "at.utc", chars=True),
    ReadOptions(decimal=",", header=True),
    ReadOptions(decimal=".", header=False, split_on_blank=True),
    ReadOptions(encoding="utf-16"),
    *(ReadOptions(format=form) for form in ("lines", "tokens", "csv", "tsv", "json", "fasta")),
]
_FOLDER = tempfile.TemporaryDirectory(prefix="streamhmm-")


def _refuse_constant(name):
    raise AssertionError(f"{name} is not JSON")


def _check_output(model, steps):
    for records in steps:
        for line in records.jsonl().split(b"\n")[:-1]:
            json.loads(line, parse_constant=_refuse_constant)
        CsvWriter(io.BytesIO(), model, ("posterior", "decision", "error")).write(records)
        TableWriter(shown := io.BytesIO()).write(records)
        assert shown.getvalue().decode().replace("\n", "").isprintable()


def read(data):
    """The first three bytes choose the model, the options, and a file or a pipe's piece size."""
    (which, options, size), data = data[:3].ljust(3), data[3:]
    which %= len(_MODELS) + 2
    model = _MODELS[which] if which < len(_MODELS) else None
    path = Path(_FOLDER.name, "log.csv")
    path.write_bytes(data)
    reader = Reader(
        [] if size else [path],
        _READ_OPTIONS[options % len(_READ_OPTIONS)],
        model and model.emission,
        numeric=which == len(_MODELS),
    )
    engine = model and Engine(model, Options(lag=2))
    pieces = [data[start : start + size] for start in range(0, len(data), size or 1)]
    with piped(pieces), contextlib.suppress(StreamHMMError):
        for rows in reader:
            for column in (rows.lines, rows.times, rows.seqs, rows.labels):
                assert column is None or len(column) == len(rows)
            assert all(0 <= row < len(rows) for row in rows.rejected)
            assert all(0 <= row <= len(rows) for row in rows.breaks)
            if engine:
                _check_output(model, engine.feed(rows))


def parse(data):
    """The first byte chooses the model and the fields. NUL separates the payloads."""
    choice, data = data[0] if data else 0, data[1:]
    model = _MODELS[choice % len(_MODELS)]
    fields = Fields(("sensor.value",), "id", "at.utc", "n") if choice >= 128 else Fields()
    engine = Engine(model, Options(lag=2, fields=fields, missing=("-999",)))
    _check_output(model, engine.feed_payloads(data.split(b"\0")))
    for records in engine.flush():
        records.messages()


def load_model(data):
    """The first byte chooses TOML or JSON. What loads must work, and must save as itself."""
    path = Path(_FOLDER.name, "model.json" if data[:1] == b"j" else "model.toml")
    path.write_bytes(data[1:])
    try:
        model = load(path)
    except StreamHMMError:
        return
    # Each larger class of model would compile its own kernels.
    if isinstance(model, HMM) and model.n_states <= 2:
        assert HMM.from_bytes(model.to_bytes()).fingerprint == model.fingerprint
        with contextlib.suppress(StreamHMMError):
            posteriors = Decoder(model, lag=2).update_many(model.sample(5, seed=0)[0]).posteriors
            assert np.allclose(posteriors.sum(axis=1), 1)


def restore(data):
    """Tries the bytes as they are, and with a right checksum, which lets them past that check."""
    for snapshot in (data, data[:-4] + zlib.crc32(data[:-4]).to_bytes(4, "little")):
        with contextlib.suppress(StreamHMMError):
            decoder = Decoder.restore(MODELS["dice"], snapshot)
            decoder.update(6)
            decoder.update_many(ROLLS)
            decoder.forecast(2)
            decoder.flush()


def _log_seeds():
    for form in FORMS.values():
        options = 1 if "roll" in form.flags else 4 if "--chars" in form.flags else 0
        yield bytes([list(MODELS).index(form.model), options, 0]) + form.data[:300]
    yield b'\x06\x03\x00"\tPUNCT\n#\tSYM\n\nNA\tNOUN\n'


def _payload_seeds():
    yield b'\x006\0"6"\0null\0[1,2,{"obs":3}]\0{"stream":"a","seq":1,"time":"09:00","obs":6}'
    yield b'\x00{"seq":1,"obs":6}\0{"seq":1,"obs":6}\0{"seq":5,"run":"b","obs":2}'
    yield b'\x02[20.5,null]\0{"temp":20,"humidity":41}\0[[1,2],[3,4]]\0{"obs":{"temp":1e3}}'
    yield b'\x82{"id":7,"n":3,"at":{"utc":1700000000},"sensor":{"value":-999}}'


def _model_seeds():
    counts = [Poisson([1.0, 5.0]), Multinomial([[0.5, 0.5], [0.1, 0.9]], ["a", "b"])]
    others = [_MODELS[1].replace(emission=emission) for emission in counts]
    for model in (*_MODELS, *others, MarkovChain.fit([["a", "b", "a"]])):
        for suffix in ("toml", "json"):
            model.save(path := Path(_FOLDER.name, f"seed.{suffix}"))
            yield suffix[0].encode() + path.read_bytes()
    yield b"t" + model_path("casino-with-end").read_bytes()


def _snapshot_seeds():
    for count in (0, 2, 40):
        for options in ({}, {"early": True}, {"legal_path": True, "confidence": True}):
            decoder = Decoder(MODELS["dice"], lag=3, **options)
            decoder.update_many(ROLLS[:count])
            yield decoder.snapshot()


TARGETS = {"reader": read, "payloads": parse, "models": load_model, "snapshots": restore}
SEEDS = {
    "reader": _log_seeds,
    "payloads": _payload_seeds,
    "models": _model_seeds,
    "snapshots": _snapshot_seeds,
}
