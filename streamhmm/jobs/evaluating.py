"""What `evaluate` does with labelled logs."""

from collections.abc import Iterable

from streamhmm.base.errors import ModelError
from streamhmm.decoding.options import DEFAULTS
from streamhmm.jobs.listener import Listener
from streamhmm.jobs.observations import Logs
from streamhmm.jobs.sequences import SequenceReader
from streamhmm.learning.collector import Collector
from streamhmm.learning.corpus import Corpus
from streamhmm.learning.evaluation import Evaluation, assess
from streamhmm.learning.lags import LagSweep
from streamhmm.model import HMM


def evaluate_logs(
    model: HMM,
    logs: Logs,
    listener: Listener | None = None,
    *,
    lag: int = DEFAULTS["lag"],
    lags: Iterable[int] | None = None,
    match: bool | None = None,
) -> tuple[Evaluation, int]:
    """As `streamhmm.evaluate`, and also how many of the logs' observations were rejected."""
    if logs.options.label_column is None:
        raise ModelError(
            "say where the true states are with --label-column, "
            "or leave out the log to evaluate by simulation"
        )
    listener, emission, collector = listener or Listener(), model.observed, Collector()
    read = SequenceReader(logs, listener, type(emission), emission, keep_unexplained=True)
    with listener.reading(read.reader):
        for sequences, values, labels, explained, _ in read:
            if len(values):
                collector.add(sequences, emission.encode_leniently(values)[0], labels, explained)
    bounds, (encoded, labels, explained) = collector.joined()
    result = assess(LagSweep(model, Corpus(encoded, bounds), explained), labels, lag, lags, match)
    # The unexplained were counted on reading, and the impossible only in decoding.
    return result, read.rejections.report() + result.rejected - int((~explained).sum())
