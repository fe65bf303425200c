"""What `calibrate` does with logs of normal running."""

from collections.abc import Mapping
from dataclasses import replace

from streamhmm.jobs.corpora import Corpora
from streamhmm.jobs.listener import Listener
from streamhmm.jobs.observations import Logs
from streamhmm.learning.calibration import calibrate_encoded
from streamhmm.model import HMM, AlertRule
from streamhmm.model.alert_rule import ALL_STATES


def calibrate_models(
    models: Mapping[str, HMM], logs: Logs, listener: Listener | None = None
) -> tuple[dict[str, HMM], int]:
    """Each model that serves any stream, calibrated on those, and how many rows were rejected.

    Every state is normal in a model that has no baseline.
    """
    corpora, calibrated = Corpora(models, logs, listener or Listener()), {}
    for name, model, corpus, _, explained in corpora:
        own = model.alert or AlertRule(ALL_STATES)
        rule = replace(own, baseline=own.baseline or ALL_STATES, calibration=None)
        read = corpus.only(explained)
        calibrated[name] = calibrate_encoded(model.replace(alert=rule), read.encoded, read.bounds)
    return calibrated, corpora.rejections.report()
