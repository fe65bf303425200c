"""What `train` says about the model that it wrote."""

import math
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from streamhmm.cli.text_table import aligned, counted
from streamhmm.cli.writers import printable
from streamhmm.model import HMM, MarkovChain, long_run

_MOST_STATES = 20
_MOST_SYMBOLS = 6
_MOST_FEATURES = 4


def summary(model: HMM | MarkovChain, facts: dict[str, Any], out: str | None, style: str) -> str:
    about: dict[str, Any]
    if isinstance(model, HMM):
        about = {"emission": model.emission.kind, "states": model.states}
        what = f"{counted(model.n_states, 'state')} with {model.emission.kind} emissions"
    else:
        about = {"symbols": len(model.symbols), "pairs": len(model.counts.sources)}
        sizes = counted(len(model.symbols), "symbol"), counted(len(model.counts.sources), "pair")
        what = f"a Markov chain of {sizes[0]} ({sizes[1]} seen)"
    if style == "jsonl":
        return msgspec.json.encode({"type": "training", "file": out, **about, **facts}).decode()
    source = counted(facts["observations"], "observation")
    if not facts.get("interrupted"):
        source += f" in {counted(facts['sequences'], 'sequence')}"
    lines = [f"Trained {what} on {source}.", *_outcome(facts)]
    if isinstance(model, HMM):
        lines += ["", *_states(model)]
    return "\n".join(lines + ([] if out is None else ["", printable(f"Wrote {out}")]))


def _outcome(facts: dict[str, Any]) -> Iterator[str]:
    if "smoothing" in facts:
        amounts = ", ".join(f"{part} {amount:g}" for part, amount in facts["smoothing"].items())
        yield f"Counted from the labels. Smoothing: {amounts}."
    if "converged" in facts:
        ending = "Converged after" if facts["converged"] else "Not converged after"
        yield (
            f"{ending} {counted(facts['iterations'], 'iteration')}. Log-likelihood "
            f"{facts['log_likelihood']:,.4f}, AIC {facts['aic']:,.1f}, BIC {facts['bic']:,.1f}."
        )
    elif "log_likelihood" in facts:
        yield f"Learnt online. Log-likelihood along the way {facts['log_likelihood']:,.4f}."
    if len(candidates := facts.get("candidates", [])) > 1:
        rows = [
            [
                str(each["n_states"]),
                *(f"{each[key]:,.1f}" for key in ("log_likelihood", "aic", "bic")),
                "yes" if each["converged"] else "no",
            ]
            for each in candidates
        ]
        yield ""
        yield from aligned([["states", "log-likelihood", "AIC", "BIC", "converged"], *rows], ())


def _states(model: HMM) -> Iterator[str]:
    behaviour = long_run(model)
    rows = [
        [name, f"{share:.1%}", "for ever" if math.isinf(stay) else f"{stay:,.1f}", _emits(model, i)]
        for i, name, share, stay in zip(
            range(_MOST_STATES),
            model.states,
            behaviour.stationary,
            behaviour.mean_stay,
            strict=False,
        )
    ]
    yield from aligned([["state", "share", "mean stay", "emits"], *rows], (0, 3))
    if model.n_states > _MOST_STATES:
        yield f"and {counted(model.n_states - _MOST_STATES, 'more state')}"


def _emits(model: HMM, state: int) -> str:
    emission: Any = model.emission
    if hasattr(emission, "table"):
        row = emission.table[state]
        shown = np.argsort(-row, kind="stable")[:_MOST_SYMBOLS]
        shown = np.sort(shown) if len(row) <= _MOST_SYMBOLS else shown
        parts = [f"{emission.alphabet.spellings[code]} {row[code]:.0%}" for code in shown]
        return ", ".join(parts) + ", ..." * (len(row) > _MOST_SYMBOLS)
    if emission.kind == "scores":
        return "your classifier's scores"
    if emission.kind == "poisson":
        parts = [f"{rate:.5g} on average" for rate in emission.rates[state]]
    else:
        means, variances = (
            np.atleast_2d(each[state]) for each in (emission.means, emission.variances)
        )
        weights = emission.weights[state] if hasattr(emission, "weights") else np.ones(1)
        centres = weights @ means
        deviations = np.sqrt(weights @ (variances + (means - centres) ** 2))
        parts = [f"{m:.5g} (sd {sd:.2g})" for m, sd in zip(centres, deviations, strict=True)]
    if emission.features:
        parts = [f"{name} {part}" for name, part in zip(emission.features, parts, strict=True)]
    return ", ".join(parts[:_MOST_FEATURES]) + ", ..." * (len(parts) > _MOST_FEATURES)
