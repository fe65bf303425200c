"""Stored state outlives the kernels' layout and the order of the alert's rivals."""

import pytest

from streamhmm import Decoder, load
from streamhmm.emissions import feature_rivals, rivals, symbol_rivals
from streamhmm.kernels import matrix
from streamhmm.kernels.lanes import Layout
from tests.stored.pinned import assert_same, cases, continue_decoder, model, model_file


@pytest.mark.usefixtures("released_rivals")
@pytest.mark.parametrize("name", cases("snapshots"))
def test_a_snapshot_goes_on_with_another_vector_width_and_order_of_rivals(name, monkeypatch):
    case = cases("snapshots")[name]
    as_released = Decoder.restore(model(case["model"]), case["snapshot"])
    monkeypatch.setattr(matrix, "_SMALL", [])
    for layout in ("DENSE", "_SPARSE"):
        monkeypatch.setattr(matrix, layout, Layout(8, single=False))
    for module, orders in {
        rivals: ("_ODDS_FACTORS", "_ODDS_SHARES"),
        feature_rivals: ("_SHIFTS", "_SCALES"),
    }.items():
        for order in orders:
            monkeypatch.setattr(module, order, getattr(module, order)[::-1])

    monkeypatch.setattr(symbol_rivals, "_FACTORS", dict(reversed(symbol_rivals._FACTORS.items())))

    changed = load(model_file(case["model"]))
    assert changed.inference.layout.width == 8
    for snapshot in (case["snapshot"], as_released.snapshot()):
        decoder = Decoder.restore(changed, snapshot)
        assert_same(continue_decoder(decoder, case["later"]), case["expected"])
