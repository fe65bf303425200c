"""What `calibrate` does with logs of normal running."""

from collections.abc import Mapping

from streamhmm.jobs.corpora import Corpora
from streamhmm.jobs.listener import Listener
from streamhmm.jobs.observations import Logs
from streamhmm.learning.calibration import calibrate_encoded, uncalibrated_rule
from streamhmm.model import HMM


def calibrate_models(
    models: Mapping[str, HMM], logs: Logs, listener: Listener | None = None
) -> tuple[dict[str, HMM], int]:
    """Each model that serves any stream, calibrated on those, and how many rows were rejected.

    Every state is normal in a model that has no baseline.
    """
    corpora, calibrated = Corpora(models, logs, listener or Listener()), {}
    for name, model, corpus, _, explained in corpora:
        rule, read = uncalibrated_rule(model), corpus.only(explained)
        calibrated[name] = calibrate_encoded(model.replace(alert=rule), read.encoded, read.bounds)
    return calibrated, corpora.rejections.report()
