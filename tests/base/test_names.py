import pytest

from streamhmm import load
from streamhmm.base.names import plain_name
from streamhmm.engine import Batch, Engine
from tests.support.engine import parse


@pytest.mark.parametrize("name", ["Cafe\u0301 1", "Caf\u00e9\u00a01", " Caf\u00e9 1\u200b\0"])
def test_names_that_look_alike_have_one_spelling(name):
    assert plain_name(name) == "Caf\u00e9 1"


def test_a_stream_stored_under_another_spelling_keeps_its_state(monkeypatch):
    engine, stored = Engine(load("casino")), "Pit\u00a01"
    with monkeypatch.context() as before:
        before.setattr("streamhmm.engine.streams.plain_name", str)
        parse(engine.feed(Batch([6], streams=[stored])))
    records = parse(engine.feed(Batch([6, 6], streams=[stored, "Pit\u00a02"])))
    posteriors = [(each["stream"], each["t"]) for each in records if each["type"] == "posterior"]
    assert posteriors == [(stored, 1), ("Pit 2", 0)]
