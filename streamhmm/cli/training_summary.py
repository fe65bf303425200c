"""What `train` says about the model that it wrote."""

from collections.abc import Iterator
from typing import Any

import msgspec

from streamhmm import jobs
from streamhmm.base.wording import counted, printable
from streamhmm.cli.model_text import alert_remarks, headline, state_table, timing_remarks
from streamhmm.cli.text_table import aligned


def summary(
    training: "jobs.Training", out: str | None, style: str, stream: str | None = None
) -> str:
    model, facts, _ = training
    outline = jobs.outline(model)
    hidden = outline["model"] == "hmm"
    if style == "jsonl":
        about = {key: outline[key] for key in (("emission", "states") if hidden else ("pairs",))}
        about |= {"alert": outline["alert"]} if "alert" in outline else {}
        about |= {} if hidden else {"symbols": len(outline["states"])}
        about |= {} if stream is None else {"stream": stream}
        return msgspec.json.encode({"type": "training", "file": out, **about, **facts}).decode()
    source = counted(facts["observations"], "observation")
    if not facts.get("interrupted"):
        source += f" in {counted(facts['sequences'], 'sequence')}"
    source += "" if stream is None else f" of {stream}"
    lines = [f"Trained on {source}: {headline(outline)}.", *_outcome(facts)]
    if hidden:
        lines += alert_remarks(outline)
        lines += ["", *state_table(model, jobs.describe(model))]
    return "\n".join(map(printable, lines + ([] if out is None else ["", f"Wrote {out}"])))


def _outcome(facts: dict[str, Any]) -> Iterator[str]:
    yield from timing_remarks(facts)
    if "smoothing" in facts:
        amounts = ", ".join(f"{part} {amount:g}" for part, amount in facts["smoothing"].items())
        yield f"Counted from the labels. Smoothing: {amounts}."
        if facts["unlabelled"]:
            yield f"EM then took in {counted(facts['unlabelled'], 'unlabelled observation')}."
    if "converged" in facts:
        starts, ending = facts["starts"], "Converged" if facts["converged"] else "Not converged"
        # Of several starts, `iterations` counts only the best one's last stretch.
        ending += f" after {counted(facts['iterations'], 'iteration')}" * (starts == 1)
        yield (
            f"{ending}. Log-likelihood {facts['log_likelihood']:,.4f}, "
            f"AIC {facts['aic']:,.1f}, BIC {facts['bic']:,.1f}."
        )
        if starts > 1:
            alone = ", so more --restarts may find a better one" * (facts["reached_best"] == 1)
            yield f"{facts['reached_best']} of {starts} starts reached this fit{alone}."
    elif "log_likelihood" in facts:
        yield f"Learnt online. Log-likelihood along the way {facts['log_likelihood']:,.4f}."
    if len(candidates := facts.get("candidates", [])) > 1:
        rows = []
        for each in candidates:
            measures = (f"{each[key]:,.1f}" for key in ("log_likelihood", "aic", "bic"))
            rows.append([str(each["n_states"]), *measures, "yes" if each["converged"] else "no"])
        yield ""
        yield from aligned([["states", "log-likelihood", "AIC", "BIC", "converged"], *rows], ())
    if intervals := facts.get("intervals"):
        rows = [
            [name, *(f"{each[key]:.5g}" for key in ("estimate", "low", "high"))]
            for name, each in intervals.items()
        ]
        yield ""
        yield from aligned([["parameter", "estimate", "95% from", "to"], *rows])
