"""One job on each of many sequences, which go through the kernels in batches and on all cores.

A sequence gets the bits that it would get alone, so neither batches nor threads change a result.
Whatever is unusual about one, such as being impossible, is left to the job for one sequence.
"""

from collections.abc import Callable, Iterable, Iterator, Sized
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.errors import ObservationError
from streamhmm.emissions.emission import Encoded
from streamhmm.kernels.allocation import aligned_table
from streamhmm.model.inference import Inference
from streamhmm.model.pieces import least_share
from streamhmm.model.workers import at_most, workers

Result = TypeVar("Result")
#: An array takes about as much memory as so many symbols in it.
_ROWS_AN_ARRAY = 32


class _Job(NamedTuple):
    alone: Callable[[Inference, Any], Any]
    encoded: Callable[[Inference, Encoded], Any]
    #: From sequences laid end to end and their bounds, to a result or None for each.
    batched: Callable[[Inference, Encoded, Integers], list[Any]]


def score_many(inference: Inference, sequences: Iterable[Any], threads: int | None) -> Floats:
    job = _Job(Inference.score, Inference.score_encoded, _scores)
    return np.array(_many(job, inference, sequences, threads), np.float64)


def filter_many(inference: Inference, sequences: Iterable[Any], threads: int | None) -> list[Any]:
    job = _Job(Inference.filter, Inference.filter_encoded, _filtered)
    return _many(job, inference, sequences, threads)


def smooth_many(inference: Inference, sequences: Iterable[Any], threads: int | None) -> list[Any]:
    job = _Job(Inference.smooth, Inference.smooth_encoded, _smoothed)
    return _many(job, inference, sequences, threads)


def one_by_one(job: Callable[[Any], Result], sequences: Iterable[Any]) -> list[Result]:
    return [_alone(job, sequence, number) for number, sequence in enumerate(sequences)]


def _alone(job: Callable[[Any], Result], sequence: Any, number: int) -> Result:
    try:
        return job(sequence)
    except ObservationError as error:
        raise ObservationError(f"{error.reason} (sequence {number})", error.position) from None


def _scores(inference: Inference, encoded: Encoded, bounds: Integers) -> list[float]:
    return inference.filter_sequences(encoded, bounds).tolist()  # type: ignore[no-any-return]


def _filtered(inference: Inference, encoded: Encoded, bounds: Integers) -> list[Floats | None]:
    posteriors = aligned_table(len(encoded), inference.padded)
    scores = inference.filter_sequences(encoded, bounds, posteriors)
    return _split(posteriors[:, : inference.n_states], bounds, scores)


def _smoothed(inference: Inference, encoded: Encoded, bounds: Integers) -> list[Floats | None]:
    weights, scores = inference.smooth_sequences(encoded, bounds)
    return _split(weights[:, : inference.n_states], bounds, scores)


def _split(table: Floats, bounds: Integers, scores: Floats) -> list[Floats | None]:
    spans = zip(pairwise(bounds.tolist()), scores.tolist(), strict=True)
    return [table[first:stop] if score > -np.inf else None for (first, stop), score in spans]


def _many(
    job: _Job, inference: Inference, sequences: Iterable[Any], threads: int | None
) -> list[Any]:
    def run(batch: list[Encoded]) -> list[Any]:
        return job.batched(inference, np.concatenate(batch), np.cumsum([0, *map(len, batch)]))

    results: list[Any] = []
    with at_most(threads) as count:
        for wave, others in _waves(inference, sequences, count * inference.span):
            repaid = sum(map(len, wave)) // least_share(inference.padded)
            batches = _shared_out(wave, max(min(count, repaid), 1))
            with workers(count, len(batches)) as mapper:
                found = [result for part in mapper(run, batches) for result in part]
            for rows, result in zip(wave, found, strict=True):
                if result is None:
                    result = _alone(partial(job.encoded, inference), rows, len(results))
                results.append(result)
            for sequence in others:
                results.append(_alone(partial(job.alone, inference), sequence, len(results)))
    return results


def _waves(
    inference: Inference, sequences: Iterable[Any], rows: int
) -> Iterator[tuple[list[Encoded], list[Any]]]:
    """About so many rows at a time, and then any one sequence that cannot join a batch."""
    wave, held = list[Encoded](), 0
    for sequence in sequences:
        if (encoded := _encoded(inference, sequence)) is not None:
            wave.append(encoded)
            held += len(encoded) + _ROWS_AN_ARRAY
        if encoded is None or held >= rows:
            yield wave, [sequence] * (encoded is None)
            wave, held = [], 0
    yield wave, []


def _encoded(inference: Inference, sequence: Any) -> Encoded | None:
    try:
        is_short = isinstance(sequence, Sized) and len(sequence) <= inference.span
        encoded = inference.emission.encode(sequence) if is_short else None
    except (ObservationError, TypeError):
        return None
    # A caller may fill one buffer again and again.
    return None if encoded is None else encoded.copy()


def _shared_out(encoded: list[Encoded], shares: int) -> list[list[Encoded]]:
    """Consecutive runs with about as many rows each."""
    ends = np.cumsum([0, *map(len, encoded)])
    cuts = np.searchsorted(ends, ends[-1] * np.arange(1, shares) / shares).tolist()
    return [encoded[a:b] for a, b in pairwise([0, *cuts, len(encoded)]) if a < b]
