"""What `train` says about the model that it wrote."""

from collections.abc import Iterator
from typing import Any

import msgspec

from streamhmm import jobs
from streamhmm.base.wording import counted, printable
from streamhmm.cli.model_text import headline, state_table
from streamhmm.cli.text_table import aligned


def summary(training: "jobs.Training", out: str | None, style: str) -> str:
    model, facts, _ = training
    outline = jobs.outline(model)
    hidden = outline["model"] == "hmm"
    if style == "jsonl":
        about = {key: outline[key] for key in (("emission", "states") if hidden else ("pairs",))}
        about |= {} if hidden else {"symbols": len(outline["states"])}
        return msgspec.json.encode({"type": "training", "file": out, **about, **facts}).decode()
    source = counted(facts["observations"], "observation")
    if not facts.get("interrupted"):
        source += f" in {counted(facts['sequences'], 'sequence')}"
    lines = [f"Trained on {source}: {headline(outline)}.", *_outcome(facts)]
    if hidden:
        lines += ["", *state_table(model, jobs.describe(model))]
    return "\n".join(map(printable, lines + ([] if out is None else ["", f"Wrote {out}"])))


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
        rows = []
        for each in candidates:
            measures = (f"{each[key]:,.1f}" for key in ("log_likelihood", "aic", "bic"))
            rows.append([str(each["n_states"]), *measures, "yes" if each["converged"] else "no"])
        yield ""
        yield from aligned([["states", "log-likelihood", "AIC", "BIC", "converged"], *rows], ())
