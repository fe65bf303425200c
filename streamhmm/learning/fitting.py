"""`fit`: training by EM, and choosing the number of states."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count, islice
from typing import Any

import numpy as np

from streamhmm.base.arrays import Integers
from streamhmm.base.errors import ModelError
from streamhmm.emissions.alphabet import Symbol
from streamhmm.emissions.columns import input_names
from streamhmm.emissions.estimator import estimator_of
from streamhmm.emissions.parameters import distinct_names
from streamhmm.emissions.rules import Rules, Smoothing, number, one_of, whole_number
from streamhmm.learning.baum_welch import BaumWelch, EMProgress, EMRun
from streamhmm.learning.corpus import encode_sequences, sequences_for
from streamhmm.learning.frames import split_frame
from streamhmm.learning.initial import MAX_DENSE_STATES, ChainForm, EmissionSpec, pooled
from streamhmm.learning.labels import find_states, index_labels, joined_labels, path_of
from streamhmm.learning.result import FitResult
from streamhmm.learning.search import Search
from streamhmm.learning.training_set import TrainingSet
from streamhmm.learning.update import constrained, prior_statistics, rules_for
from streamhmm.model import HMM
from streamhmm.model.sampling import Seed, generator


def fit(
    sequences: Any,
    initial: HMM | None = None,
    *,
    n_states: int | Iterable[int] | None = None,
    emission: str | Mapping[str, str] | None = None,
    by: str | Sequence[str] | None = None,
    labels: Any = None,
    states: Iterable[Any] | None = None,
    order: int = 0,
    inputs: Iterable[str] | None = None,
    transition_inputs: Iterable[str] | None = None,
    start: str | None = None,
    iterations: int = 1000,
    tolerance: float = 1e-8,
    smoothing: float | Mapping[str, float] | Smoothing = 0.01,
    keep_wild: bool = False,
    restarts: int | None = None,
    seed: Seed = 0,
    criterion: str = "bic",
    end: bool = False,
    symbols: Iterable[Any] | None = None,
    unknown: Symbol | None = None,
    features: Sequence[str] | None = None,
    components: int | None = None,
    covariance: str | None = None,
    variance_floor: float | Sequence[float] | None = None,
    frozen: str | Iterable[str] = (),
    prior: HMM | None = None,
    prior_weight: float = 10.0,
    threads: int | None = None,
    progress: Callable[[EMProgress], None] | None = None,
) -> FitResult:
    """Baum-Welch on one sequence, a list of them, or a data frame split `by` a column.

    It refines `initial`, whose zeros stay zero, or else finds a model of `n_states` with the
    `emission` family (categorical by default), or a family for each feature, as the best of many
    `restarts`. Given several numbers of states, the `criterion` chooses. `labels` are the states
    that are known, with None elsewhere. Wild readings are left out, unless `smoothing` is 0.
    The result is the same on any number of `threads`. docs/training.md describes every option.
    """
    limits = whole_number(iterations, "iterations", 1), number(tolerance, "tolerance", 0)
    one_of(criterion, ("aic", "bic"), "a criterion")
    sequences, labels = split_frame(sequences, by, labels)
    if initial is not None:
        given = {"symbols": symbols, "unknown": unknown, "features": features, "end": end or None}
        given |= {"components": components, "order": order or None, "inputs": inputs}
        given |= {"transition_inputs": transition_inputs, "states": states}
        model = _checked_initial(initial, n_states, emission, start, given)
        if restarts not in (None, 1):
            raise ModelError("every restart from one initial model would be the same; drop either")
        rules = rules_for(model.emission, smoothing, frozen, covariance, variance_floor)
        data, rules = _read_for(model, sequences, labels, rules, keep_wild)
        model = constrained(model.replace(range=None) if model.range else model, rules)
        pseudo = None if prior is None else prior_statistics(prior, prior_weight, model, rules)
        trainer = BaumWelch(data.corpus, rules, *limits, threads, progress, pseudo)
        return FitResult(trainer, data, trainer.climb([EMRun(model)])[0], model)

    if frozen or prior is not None:
        raise ModelError("frozen parts and a prior need an initial model to refer to")
    if restarts is not None:
        whole_number(restarts, "restarts", 1, 1000)
    form = ChainForm(end, start, input_names(transition_inputs))
    regressors = input_names(inputs)
    spec = EmissionSpec(emission, symbols, unknown, features, components, order, regressors)
    named = states is not None or labels is not None
    sizes = None if named and n_states is None else _checked_sizes(n_states)
    listed, single = spec.sequences(sequences, form, labels)
    data, names = spec.read(listed, form), None
    if named:
        given_labels = None if labels is None else joined_labels(labels, listed, single)
        names, known = _named_states(given_labels, states, sizes)
        data, sizes = data.labelled(known), _checked_sizes(len(names))
    if unknown is not None and symbols is None and data.observed is data.emission:
        family, encoded = estimator_of(data.emission).without_rare(
            data.emission, data.corpus.encoded
        )
        data = TrainingSet(family, family, data.corpus._replace(encoded=encoded))
    rules = rules_for(data.emission, smoothing, (), covariance, variance_floor)
    data, rules = data.tame(rules, keep_wild)
    trainer = BaumWelch(data.corpus, rules, *limits, threads, progress)
    one, entropy = pooled(data, rules), int(generator(seed).integers(2**63))
    assert sizes is not None
    if (points := int((~one.missing(data.own.encoded)).sum())) < sizes[-1]:
        raise ModelError(
            f"{sizes[-1]} states need at least as many observations, and there are {points}"
        )
    search = Search(trainer, data, form, names, one, restarts, entropy)
    return FitResult.best(list(map(search.best, sizes)), criterion)


def _checked_sizes(n_states: int | Iterable[int] | None) -> list[int]:
    if n_states is None:
        raise ModelError("give either n_states, to train from nothing, or an initial model")
    listed = n_states if isinstance(n_states, Iterable) else [n_states]
    sizes = sorted({whole_number(n, "the number of states", 1, MAX_DENSE_STATES) for n in listed})
    if not sizes:
        raise ModelError("the range of numbers of states is empty")
    return sizes


def _checked_initial(
    initial: Any, n_states: Any, kind: Any, start: str | None, given: dict[str, Any]
) -> HMM:
    if not isinstance(initial, HMM):
        raise ModelError("initial must be an HMM, such as load('casino'); or give n_states")
    if n_states is not None and not np.array_equal(n_states, initial.n_states):
        given["the number of states"] = n_states
    if kind not in (None, initial.emission.kind):
        given["the emission family"] = kind
    for name, value in given.items():
        if value is not None:
            raise ModelError(f"the initial model settles {name}; leave out one or the other")
    return initial.replace(start=start) if ChainForm(start=start).stationary else initial


def _read_for(
    model: HMM, sequences: Any, labels: Any, rules: Rules, keep_wild: bool
) -> tuple[TrainingSet, Rules]:
    """A range that the model has is kept, and otherwise one is learnt along with the emission."""
    bare = model.replace(range=None) if model.range else model
    listed, single = sequences_for(sequences, bare.observed)
    data = TrainingSet(bare.emission, bare.observed, encode_sequences(listed, bare.observed))
    if labels is not None:
        given = joined_labels(labels, listed, single)
        by_name = None not in find_states(index_labels(given)[0], model.states)
        by_index = not by_name and None not in find_states(
            index_labels(given)[0], range(model.n_states)
        )
        data = data.labelled(path_of(given, range(model.n_states) if by_index else model.states)[1])
    ranges = None if keep_wild or not model.range else dict(model.range)
    if not (keep_wild or ranges or "emission" in rules.frozen) and any(rules.smoothing):
        ranges = data.learnt_ranges()
    return data.prepared(ranges, rules)


def _named_states(
    labels: Any, states: Iterable[Any] | None, sizes: list[int] | None
) -> tuple[tuple[str, ...], Integers | None]:
    """Those beyond the labels are numbered."""
    if states is not None:
        listed = list(states) if isinstance(states, Iterable) else [states]
        states = distinct_names(listed, len(listed), "states")
    elif sizes:
        seen = index_labels(labels)[0]
        numbers = (name for name in map(str, count()) if name not in seen)
        states = [*seen, *islice(numbers, max(sizes[0] - len(seen), 0))]
        states = sorted(states, key=int) if all(map(str.isdecimal, seen)) else states
    names, known = (tuple(states or ()), None) if labels is None else path_of(labels, states)
    if sizes not in (None, [len(names)]):
        raise ModelError(
            f"{len(names)} states are named, so n_states must be one number, and no fewer"
        )
    return names, known
