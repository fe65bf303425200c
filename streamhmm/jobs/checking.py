"""The one description of a model, in three depths. `check --output jsonl` prints the deepest."""

from typing import Any

from streamhmm.learning.evaluation import DEFAULT_LENGTH, default_length, evaluate
from streamhmm.model import HMM, MarkovChain, long_run

Facts = dict[str, Any]

#: A lag has settled when this share of its decisions are those of offline Viterbi.
SETTLED_AGREEMENT = 0.999
# Limits on the simulation behind the suggested lag, so that it takes seconds at the most.
_MOST_EDGE_VISITS = 200_000_000
_MOST_SEQUENCES = 2000
_LEAST_OBSERVATIONS = 2000


def outline(model: HMM | MarkovChain) -> Facts:
    """What needs no computing: the kind of model, its states' names and its sizes."""
    if not isinstance(model, HMM):
        sizes = {"pairs": len(model.counts.sources), "smoothing": model.smoothing}
        return {"model": "chain", **sizes, "states": model.alphabet.spellings}
    facts = {"model": "hmm", "emission": model.emission.kind, "states": model.states}
    facts |= {"transitions": len(model.edges.sources), "parameters": model.n_parameters}  # type: ignore[dict-item]
    extras = {
        "order": model.observed.order,
        "inputs": model.emission.inputs,
        "transition_inputs": model.input_transitions
        and tuple(model.input_transitions.coefficients),
        "stationary_start": model.stationary_start,
        "range": model.range and dict(model.range),
        "alert": model.alert and model.alert.written(),
        **model.timing.written(),
    }
    return facts | model.emission.facts() | {key: value for key, value in extras.items() if value}


def describe(model: HMM | MarkovChain) -> Facts:
    """The outline, with how the model and each of its `states` behave in the long run."""
    facts, behaviour = outline(model), long_run(model)
    columns = {
        "start": model.start.tolist(),
        "stationary": behaviour.stationary.tolist(),
        "mean_stay": behaviour.mean_stay.tolist(),
        "reachable": behaviour.reachable.tolist(),
    }
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    facts |= {"states": dict(zip(facts["states"], rows, strict=True)), "settled": behaviour.settled}
    if isinstance(model, HMM) and model.end is not None:
        facts["mean_length"] = behaviour.mean_length
    return facts


def check(model: HMM | MarkovChain) -> Facts:
    """The description, and for an HMM the lag that its own simulation suggests, if any."""
    facts = describe(model)
    if not isinstance(model, HMM):
        return facts
    affordable = _MOST_EDGE_VISITS // (facts["transitions"] + 25 * model.n_states)
    if not model.emission.generative or affordable < _LEAST_OBSERVATIONS:
        return facts | {"suggested_lag": None}
    longest = _MOST_SEQUENCES * facts.get("mean_length", DEFAULT_LENGTH)
    result = evaluate(model, length=int(min(default_length(model), affordable, longest)))
    chosen = next(score for score in result.sweep if score.lag == result.recommended_lag)
    settled = (score.lag for score in result.sweep if score.agreement >= SETTLED_AGREEMENT)
    return facts | {
        "suggested_lag": chosen.lag,
        "settled_lag": min(settled, default=None),
        "accuracy": chosen.accuracy,
        "offline_accuracy": result.offline_accuracy,
    }
