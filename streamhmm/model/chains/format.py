"""The keys of a Markov chain's file."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.base.fields import Document, Field
from streamhmm.base.wording import brief
from streamhmm.emissions.alphabet import Alphabet
from streamhmm.emissions.file_keys import read_alphabet, symbol_codes, write_alphabet
from streamhmm.model.chains.counter import PairCounts
from streamhmm.model.files.text import FORMAT


def chain_document(
    alphabet: Alphabet, start: Floats, pairs: PairCounts, smoothing: float
) -> Document:
    """Its states come one at a time, because millions of counts are large as Python objects."""
    return {
        "format": FORMAT,
        "model": "chain",
        "smoothing": smoothing,
        **write_alphabet(alphabet),
        "states": _states(alphabet, start, pairs),
    }


def _states(alphabet: Alphabet, start: Floats, pairs: PairCounts) -> Iterator[tuple[str, Document]]:
    names = np.array(alphabet.spellings, dtype=object)
    offsets = np.searchsorted(pairs.sources, np.arange(len(names) + 1)).tolist()
    counts, starts = _plain(pairs.counts), _plain(start).tolist()
    for index, name in enumerate(names):
        row = slice(offsets[index], offsets[index + 1])
        state = {"start": starts[index]} if starts[index] else {}
        if row.start < row.stop:
            targets = names[pairs.targets[row]].tolist()
            state["to"] = dict(zip(targets, counts[row].tolist(), strict=True))
        if state:
            yield name, state


def _plain(counts: Floats) -> Any:
    """Whole counts are written without a decimal point."""
    whole = counts.max(initial=0) < 2**31 and (counts.astype(np.int32) == counts).all()
    return counts.astype(np.int32) if whole else counts


def chain_arguments(document: Document) -> tuple[Alphabet, Floats, PairCounts, float]:
    """The arguments of `MarkovChain`, in order."""
    top = Field(document)
    top.table(("format", "model", "smoothing", "symbols", "unknown", "states"))
    if top["model"].value != "chain":
        top["model"].fail(f'{brief(top["model"].value)} is not known; use "chain", or leave it out')
    alphabet = read_alphabet(top)
    listed = top["states"] if "states" in top else Field({})
    start = np.zeros(len(alphabet))
    sources = symbol_codes(listed, alphabet)
    targets, counts = [np.empty(0, np.int64)], [np.empty(0)]
    for source, name in zip(sources, listed.table(), strict=True):
        state = listed[name]
        state.table(("start", "to"))
        start[source] = state["start"].number() if "start" in state else 0.0
        row = state["to"] if "to" in state else Field({})
        targets.append(np.array(symbol_codes(row, alphabet), np.int64))
        counts.append(np.array(row.numbers(), np.float64))
        state.value.clear()  # Frees the row, which is far larger as a dict.
    pairs = PairCounts(
        np.repeat(np.array(sources, np.int64), [len(row) for row in targets[1:]]),
        np.concatenate(targets),
        np.concatenate(counts),
    )
    smoothing = top["smoothing"].number() if "smoothing" in top else 0.0
    return alphabet, start, pairs, smoothing
