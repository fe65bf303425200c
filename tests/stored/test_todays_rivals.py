"""Evidence and open alerts of format 1 carry over to the rivals that have come since."""

import pytest

from streamhmm import Decoder
from tests.stored.pinned import cases, model

WATCHED = {name: case for name, case in cases("snapshots").items() if case["expected"]["alerts"]}


def first_alert(decoder, observations):
    """Its position, and whether one observation was enough for it."""
    for alert in decoder.update_many(observations).alerts:
        if alert.type == "alert":
            return alert.position, alert.since == alert.t
    return len(observations), False


@pytest.mark.parametrize("name", WATCHED)
def test_an_open_alert_stays_open_and_evidence_still_counts(name):
    case = WATCHED[name]
    decoder = Decoder.restore(model(case["model"]), case["snapshot"])
    kind, _, since, evidence, _ = case["expected"]["alerts"][0]
    if kind == "alert_end":
        closing = decoder.closing_alert()
        assert (closing.since, closing.evidence) == (since, evidence)
    elif since < decoder.count - 5:
        afresh = Decoder.restore(decoder.model, case["snapshot"])
        afresh.reset_evidence()
        without_past, at_once = first_alert(afresh, case["later"])
        assert first_alert(decoder, case["later"])[0] < without_past + at_once
