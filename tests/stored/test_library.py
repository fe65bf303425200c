"""Model files, snapshots, pickles and exported streams of format 1 open, and go on as they did."""

import pickle

import pytest

from streamhmm import Decoder, DecoderPool, SnapshotError, load
from streamhmm.engine import Engine, Options
from tests.stored.pinned import (
    assert_same,
    cases,
    continue_decoder,
    continue_engine,
    continue_pool,
    judge,
    model,
    model_file,
)

pytestmark = pytest.mark.usefixtures("released_rivals")


def opened(name, form):
    if form == "pickle":
        return pickle.loads(cases("pickles")["models"][name])
    return load(model_file(name).with_suffix(f".{form}"))


@pytest.mark.parametrize("form", ["toml", "json", "pickle"])
@pytest.mark.parametrize("name", cases("models")["hmms"])
def test_a_model_judges_as_it_did(name, form):
    case, loaded = cases("models")["hmms"][name], opened(name, form)
    assert_same(judge(loaded, case["observations"]), case["expected"])
    assert loaded.fingerprint == model(name).fingerprint


@pytest.mark.parametrize("form", ["toml", "json", "pickle"])
def test_a_chain_judges_as_it_did(form):
    case = cases("models")["chain"]
    chain = pickle.loads(cases("pickles")["chain"]) if form == "pickle" else opened("chain", form)
    assert_same(chain.score(case["observations"]), case["score"])
    assert_same(list(chain.following("the")), case["following_the"])


@pytest.mark.parametrize("name", cases("snapshots"))
def test_a_snapshot_goes_on_as_it_did(name):
    case = cases("snapshots")[name]
    decoder = Decoder.restore(model(case["model"]), case["snapshot"])
    assert_same(continue_decoder(decoder, case["later"]), case["expected"])


@pytest.mark.parametrize("name", cases("snapshots"))
def test_a_snapshot_loses_nothing_in_a_pool_that_saves_it_anew(name):
    case = cases("snapshots")[name]
    pool = DecoderPool(model(case["model"]), **case["options"])
    pool.restore("key", case["snapshot"])
    decoder = Decoder.restore(model(case["model"]), pool.snapshot("key"))
    assert_same(continue_decoder(decoder, case["later"]), case["expected"])


def test_a_snapshot_knows_the_bundled_model_from_another():
    case = cases("snapshots")["casino/with-a-missing-roll"]
    decoder = Decoder.restore(load("casino"), case["snapshot"])
    assert_same(continue_decoder(decoder, case["later"]), case["expected"])
    with pytest.raises(SnapshotError, match="another model"):
        Decoder.restore(model("categorical"), case["snapshot"])


def test_a_pickled_decoder_goes_on_as_it_did():
    case = cases("pickles")["decoder"]
    assert_same(continue_decoder(pickle.loads(case["pickle"]), case["later"]), case["expected"])


def test_a_pickled_pool_goes_on_as_it_did():
    case = cases("pickles")["pool"]
    found = continue_pool(pickle.loads(case["pickle"]), case["keys"], case["later"])
    assert_same(found, case["expected"])


@pytest.mark.parametrize("moves", [1, 2])
@pytest.mark.parametrize("name", cases("streams"))
def test_an_exported_stream_goes_on_as_it_did(name, moves):
    case = cases("streams")[name]
    saved = case["saved"]
    for _ in range(moves):
        engine = Engine(model(case["model"]), Options(**case["options"]))
        engine.streams.restore("s", saved)
        saved = engine.streams.export("s")
    assert_same(continue_engine(engine, "s", case["later"]), case["expected"])
