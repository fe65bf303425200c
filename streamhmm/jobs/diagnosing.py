"""What `check` does with logs."""

from collections.abc import Mapping

from streamhmm.jobs.corpora import Corpora
from streamhmm.jobs.listener import Listener
from streamhmm.jobs.observations import Logs
from streamhmm.learning.diagnosis import Diagnosis, diagnose_corpus
from streamhmm.model import HMM


def diagnose_models(
    models: Mapping[str, HMM], logs: Logs, listener: Listener | None = None
) -> tuple[dict[str, Diagnosis], int]:
    """Whether each model fits the streams that it serves, and how many rows were rejected."""
    corpora = Corpora(models, logs, listener or Listener())
    results = {
        share.name: diagnose_corpus(share.model, share.corpus, share.explained) for share in corpora
    }
    return results, corpora.rejections.report()
