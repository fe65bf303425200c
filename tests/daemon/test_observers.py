from collections import Counter
from types import SimpleNamespace

import structlog
from structlog.testing import capture_logs

from streamhmm.daemon.metrics import Metrics
from streamhmm.daemon.monitor import Monitor


def test_a_new_type_of_record_is_counted_and_logged():
    record = {"type": "novelty", "stream": "a"}
    records = SimpleNamespace(observations=0, counts=Counter(), blocks=[], events=[record])
    metrics = Metrics()
    with capture_logs() as logged:
        Monitor(metrics).decoded(records)
    structlog.reset_defaults()  # Or a later command in this process would log to standard output.
    assert metrics.registry.get_sample_value("streamhmm_events_total", {"type": "novelty"}) == 1
    assert [line["event"] for line in logged] == ["novelty"]
