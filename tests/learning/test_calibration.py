"""Baselines of several states, and alerts calibrated on readings that drift and linger."""

import numpy as np
import pytest
from scipy.signal import lfilter

from streamhmm import (
    HMM,
    AlertRule,
    Categorical,
    Decoder,
    Gaussian,
    ModelError,
    StayRule,
    calibrate,
    fit,
    load,
)

MOVES = [[0.9, 0.09, 0.01], [0.09, 0.9, 0.01], [0.05, 0.05, 0.9]]
FRIDGE = HMM(
    [0.5, 0.5, 0],
    MOVES,
    Gaussian([0, 80, 200], 25.0, features=["power"]),
    ["off", "on", "fault"],
    alert=AlertRule(["off", "on"], 1000),
)


def raised(model, readings):
    alerts = Decoder(model, lag=0).update_many(readings).alerts
    return [alert for alert in alerts if alert.type == "alert"]


def pump(seed, length):
    """A heavy-tailed flow that follows itself, and a temperature that wanders."""
    rng = np.random.default_rng(seed)
    flow = 30 + lfilter([0.3], [1, -0.8], rng.standard_t(4, length))
    heat = 70 + lfilter([0.02], [1, -0.999], rng.normal(size=length))
    return {"flow": flow, "heat": heat}


@pytest.fixture(scope="module")
def calibrated():
    readings = np.column_stack(list(pump(0, 3000).values()))
    model = fit(readings, n_states=1, emission="gaussian", features=["flow", "heat"]).model
    assert raised(model.replace(alert=AlertRule("0")), readings)
    return calibrate(model, readings)


@pytest.mark.parametrize("baseline", [["0", "1"], "all"])
@pytest.mark.parametrize(
    "emission",
    [Gaussian([0, 1.5, 4], 1.0), Categorical([[0.7, 0.3, 0], [0.1, 0.5, 0.4], [0.2, 0.2, 0.6]])],
    ids=["readings", "symbols"],
)
def test_a_baseline_of_several_states_keeps_the_budget(emission, baseline):
    model = HMM([0.5, 0.5, 0], MOVES, emission, alert=AlertRule(baseline, 500))
    within = np.array([[0.9, 0.09, 0], [0.09, 0.9, 0], [0, 0, 0.99]]) / 0.99
    honest = model if baseline == "all" else model.replace(transitions=within)
    assert 0 < len(raised(model, honest.sample(200_000, seed=0)[0])) <= 400


def test_a_fridge_may_be_off_and_on_but_not_faulty():
    rng = np.random.default_rng(0)
    cycles = FRIDGE.emission.sample(np.tile(np.repeat([0, 1], 10), 10), rng)
    assert not raised(FRIDGE, cycles)
    [alert] = raised(FRIDGE, [*cycles, *FRIDGE.emission.sample(np.full(20, 2), rng)])
    assert 198 <= alert.since <= alert.t < 208
    [alert] = raised(FRIDGE, cycles + 12 * (cycles > 40))
    seen = cycles[alert.since : alert.t + 1].mean() + 12
    assert alert.reason == f"power averaged {seen:.4g}, expected 80 while on"


def test_normal_running_raises_nothing_and_one_spike_neither(calibrated):
    assert calibrated.alert.calibration.steps == 3000
    assert [band.wanders for band in calibrated.alert.calibration.bands] == [False, True]
    later = np.column_stack(list(pump(1, 3000).values()))
    later[[0, 1500]] = 65535
    assert not raised(calibrated, later)


@pytest.mark.parametrize(
    ("feature", "fault", "reason"),
    [
        ("flow", lambda x: x - 4, "flow averaged 2"),
        ("flow", lambda x: np.full(len(x), 30.25), "flow was stuck at 30.25"),
        ("flow", lambda x: x + 5 * (-1) ** np.arange(len(x)), "flow strayed from"),
        ("heat", lambda x: x + 3, "heat rose to average 7"),
    ],
)
def test_a_fault_is_named_in_its_own_units(calibrated, feature, fault, reason):
    columns = pump(2, 700)
    columns[feature][500:] = fault(columns[feature][500:])
    first = raised(calibrated, np.column_stack(list(columns.values())))[0]
    assert 500 <= first.t < 560
    assert first.reason.startswith(reason)


def test_the_models_own_data_keeps_the_budget_after_calibration(calibrated):
    eager = calibrated.replace(
        alert=AlertRule("all", 200, calibration=calibrated.alert.calibration)
    )
    assert len(raised(eager, calibrated.sample(100_000, seed=0)[0])) <= 500


def test_a_calibration_outlasts_files_chunks_and_snapshots(calibrated, tmp_path):
    calibrated.save(tmp_path / "pump.toml")
    model = load(tmp_path / "pump.toml")
    assert model.fingerprint == calibrated.fingerprint
    readings = np.column_stack(list(pump(3, 400).values())) + np.arange(400)[:, None] // 200 * 3
    readings[::17, 0] = np.nan
    whole, decoder = Decoder(model), Decoder(model)
    assert whole.update_many(readings).alerts
    for part in np.array_split(readings, 37):
        decoder = Decoder.restore(model, decoder.snapshot())
        decoder.update_many(part)
    assert decoder.snapshot() == whole.snapshot()


def test_symbols_that_are_not_as_the_model_says_are_tempered():
    casino, rng = load("casino"), np.random.default_rng(0)
    honest = rng.integers(1, 7, 3000)
    assert calibrate(casino, honest).alert.calibration.temper == 1
    sticky = honest[:600].repeat(5)
    assert raised(casino, sticky)
    assert not raised(calibrate(casino, sticky), sticky)


def test_too_little_normal_running_or_another_baseline_is_refused(calibrated):
    with pytest.raises(ModelError, match="has 10 observations of normal running"):
        calibrate(FRIDGE, [0.0] * 10 + [200.0] * 100)
    with pytest.raises(ModelError, match="calibrate again"):
        FRIDGE.replace(alert=calibrated.alert)


def test_rules_are_kept_in_the_file(tmp_path):
    rules = StayRule("on", "45m"), StayRule("fault", 3)
    FRIDGE.replace(alert=AlertRule(None, rules=rules)).save(tmp_path / "m.toml")
    assert load(tmp_path / "m.toml").alert.rules == rules
    with pytest.raises(ModelError, match="count steps"):
        StayRule("on", "soon")
    with pytest.raises(ModelError, match="rule 'warm' is not a state"):
        FRIDGE.replace(alert=AlertRule("on", rules=[StayRule("warm", 5)]))


def test_a_state_that_read_exactly_zero_may_stray_by_a_trifle():
    rng = np.random.default_rng(0)
    on = np.tile(np.repeat([0, 1], 100), 10)
    cycles = on * rng.normal(80, 5, len(on)).round()
    model = calibrate(fit(cycles, n_states=2, emission="gaussian").model, cycles)
    assert not raised(model, cycles + 2 * (1 - on))
    assert raised(model, cycles + 12 * (1 - on))
