"""What `evaluate` does with labelled logs."""

from collections.abc import Iterable, Mapping
from typing import Any

from streamhmm.base.errors import ModelError
from streamhmm.decoding.options import DEFAULTS
from streamhmm.engine import DEFAULT_STREAM
from streamhmm.jobs.corpora import Corpora
from streamhmm.jobs.listener import Listener
from streamhmm.jobs.observations import Logs
from streamhmm.learning.evaluation import Evaluation, assess
from streamhmm.learning.lags import LagSweep
from streamhmm.model import HMM


def evaluate_logs(
    model: HMM, logs: Logs, listener: Listener | None = None, **options: Any
) -> tuple[Evaluation, int]:
    """As `streamhmm.evaluate`, and also how many of the logs' observations were rejected."""
    results, rejected = evaluate_models({DEFAULT_STREAM: model}, logs, listener, **options)
    return results[DEFAULT_STREAM], rejected


def evaluate_models(
    models: Mapping[str, HMM],
    logs: Logs,
    listener: Listener | None = None,
    *,
    lag: int = DEFAULTS["lag"],
    lags: Iterable[int] | None = None,
    match: bool | None = None,
    max_delay: float | None = None,
    most: int | None = None,
) -> tuple[dict[str, Evaluation], int]:
    """Each of a folder's models on the streams that it serves, within the `most` first rows."""
    if logs.options.label_column is None:
        raise ModelError(
            "say where the true states are with --label-column, "
            "or leave out the log to evaluate by simulation"
        )
    judged = {name: lag_within(model, lag, max_delay) for name, model in models.items()}
    corpora, results, impossible = Corpora(models, logs, listener or Listener(), most), {}, 0
    lags = lags and list(lags)
    for name, model, corpus, labels, explained in corpora:
        results[name] = assess(
            LagSweep(model, corpus, explained), labels, judged[name], lags, match
        )
        # The unexplained were counted on reading, and the impossible only in decoding.
        impossible += results[name].rejected - int((~explained).sum())
    return results, corpora.rejections.report() + impossible


def lag_within(model: HMM, lag: int, max_delay: float | None) -> int:
    """The lag at which decisions are committed, if none may wait longer than `max_delay`."""
    if max_delay is None:
        return lag
    if model.timing.every is None:
        raise ModelError("evaluate counts delays in steps, so --max-delay needs --every")
    return min(lag, int(round(max_delay / model.timing.every, 9)))
