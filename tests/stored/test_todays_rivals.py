"""Evidence and open alerts of format 1 carry over to the rivals that have come since."""

import pytest

from streamhmm import Decoder
from tests.stored.pinned import cases, model

WATCHED = {name: case for name, case in cases("snapshots").items() if case["expected"]["alerts"]}


def first_alert(decoder, observations):
    alerts = decoder.update_many(observations).alerts
    return next((alert.position for alert in alerts if alert.type == "alert"), len(observations))


@pytest.mark.parametrize("name", WATCHED)
def test_an_open_alert_stays_open_and_evidence_still_counts(name):
    case = WATCHED[name]
    decoder = Decoder.restore(model(case["model"]), case["snapshot"])
    kind, _, since, evidence, _ = case["expected"]["alerts"][0]
    if kind == "alert_end":
        closing = decoder.closing_alert()
        assert (closing.since, closing.evidence) == (since, evidence)
    elif since < decoder.count - 5 and evidence < 1e50:  # Not what alerts at once in any case.
        afresh = Decoder.restore(decoder.model, case["snapshot"])
        afresh.reset_evidence()
        assert first_alert(decoder, case["later"]) < first_alert(afresh, case["later"])
