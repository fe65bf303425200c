"""The keys of a Markov chain's file."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.base.fields import Document, Field
from streamhmm.base.wording import brief
from streamhmm.emissions.formats import read_alphabet, symbol_codes, write_alphabet
from streamhmm.model.chains.chain import MarkovChain
from streamhmm.model.edges import Edges
from streamhmm.model.files.text import FORMAT


def chain_document(chain: MarkovChain) -> Document:
    """Its states come one at a time, because millions of counts are large as Python objects."""
    return {
        "format": FORMAT,
        "model": "chain",
        "smoothing": chain.smoothing,
        **write_alphabet(chain.alphabet),
        "states": _states(chain),
    }


def _states(chain: MarkovChain) -> Iterator[tuple[str, Document]]:
    names = np.array(chain.alphabet.spellings, dtype=object)
    offsets = chain.counts.offsets(len(names)).tolist()
    counts, starts = _plain(chain.counts.probabilities), _plain(chain.start_counts).tolist()
    for index, name in enumerate(names):
        row = slice(offsets[index], offsets[index + 1])
        state = {"start": starts[index]} if starts[index] else {}
        if row.start < row.stop:
            targets = names[chain.counts.targets[row]].tolist()
            state["to"] = dict(zip(targets, counts[row].tolist(), strict=True))
        if state:
            yield name, state


def _plain(counts: Floats) -> Any:
    """Whole counts are written without a decimal point."""
    whole = counts.max(initial=0) < 2**31 and (counts.astype(np.int32) == counts).all()
    return counts.astype(np.int32) if whole else counts


def chain_from_document(document: Document) -> MarkovChain:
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
    edges = Edges(
        np.repeat(np.array(sources, np.int64), [len(row) for row in targets[1:]]),
        np.concatenate(targets),
        np.concatenate(counts),
    )
    smoothing = top["smoothing"].number() if "smoothing" in top else 0.0
    return MarkovChain(alphabet, start, edges, smoothing)
