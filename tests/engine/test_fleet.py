"""Several models as one engine, checked against an engine for each stream."""

import random

import pytest

from streamhmm import HMM
from streamhmm.base.errors import ModelError
from streamhmm.engine import Batch, Engine, Fields, Options, merging
from streamhmm.engine.configuration import Configuration, Route
from streamhmm.engine.events import Message
from streamhmm.engine.fleet import Fleet
from streamhmm.engine.playback import play
from streamhmm.model.folder import file_name, load_models
from tests.support.fleets import (
    CASINO,
    DIE,
    LEVEL,
    MODELS,
    ROUTES,
    TIMED,
    WAITING,
    reading,
    traffic,
)

OPTIONS = Options(lag=3)


class Shelf(dict):
    """An archive."""

    load = dict.get
    names = dict.keys

    def __init__(self):
        self.due = {}

    def deadlines(self):
        due = [(name, at) for name, at in self.due.items() if at is not None]
        return sorted(due, key=lambda pair: pair[::-1])

    def evict(self, fleet, keep=0):
        dirty = fleet.streams.dirty()
        self.update((name, fleet.streams.export(name)) for name in dirty)
        self.due.update((name, fleet.streams.deadline(name)) for name in dirty)
        fleet.streams.mark_clean(dirty)
        for name in fleet.streams.oldest(keep):
            fleet.streams.evict(name)
        assert len(fleet.streams) <= keep


def records_of(outputs):
    return [record for records in outputs for record in records.dicts()]


def send(fleet, *streams, route=None, payload=b"6"):
    return records_of(play(fleet, [Message(0, each, payload, route=route) for each in streams]))


def in_pieces(configuration, events, sizes, form, evicting=False):
    shelf, output = Shelf(), []
    fleet = Fleet(configuration, shelf)
    while events:
        size = sizes()
        output += [each for records in play(fleet, events[:size]) for each in form(records)]
        events = events[size:]
        if evicting:
            shelf.evict(fleet, keep=size % 3)
        assert fleet.streams.count == sum(map(fleet.streams.is_live, fleet.streams.names()))
    return output


CONFIGURATIONS = {
    "folder": Configuration.of(MODELS, WAITING),
    "no-default": Configuration.of({"a": DIE, "b": LEVEL}, OPTIONS),
    "full": Configuration.of(MODELS, Options(lag=3, max_streams=3)),
    "routes": ROUTES,
    "timed": TIMED,
}
FORMS = {
    "lines": lambda records: records.jsonl().splitlines(),
    "messages": lambda records: records.messages(),
    "events": lambda records: records.events,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_batching_and_eviction_change_neither_a_byte_nor_the_order(name, form):
    for seed in range(3):
        rng, events = random.Random(seed), traffic(seed, routes=("one", "one", "two"))
        run = CONFIGURATIONS[name], events
        singly = in_pieces(*run, lambda: 1, FORMS[form])
        assert len(singly) > 20
        assert in_pieces(*run, lambda: 1000, FORMS[form]) == singly
        assert in_pieces(*run, lambda rng=rng: rng.randint(1, 30), FORMS[form], True) == singly


@pytest.mark.parametrize("seed", range(3))
def test_each_stream_gets_what_its_model_alone_would_give(seed):
    events = traffic(seed)
    together = records_of(play(Fleet(Configuration.of(MODELS, WAITING)), events))
    for stream in "abc":
        alone = Fleet(Configuration.of(MODELS.get(stream, CASINO), WAITING))
        expected = [each for each in records_of(play(alone, events)) if each["stream"] == stream]
        assert [each for each in together if each["stream"] == stream] == expected


@pytest.mark.parametrize("limit", [3, 100])
def test_copies_of_one_model_give_that_model_s_output(limit):
    events, options = traffic(7, lists=False), Options(lag=3, max_streams=limit)
    copies = Fleet(Configuration.of(dict.fromkeys(MODELS, CASINO), options))
    alone = Fleet(Configuration.of(CASINO, options))
    got, expected = (records_of(play(fleet, events)) for fleet in (copies, alone))
    for record in *got, *expected:  # A refused message is quoted as it came.
        record.pop("input", None)
    assert got == expected


def test_long_answers_leave_in_bounded_pieces(monkeypatch):
    monkeypatch.setattr(merging, "_GATHERED", 1000)
    batch = Batch([6] * 120, list("abc") * 40, seqs=[900 * (row // 3) for row in range(120)])
    configuration = Configuration.of(MODELS, Options(only=("gap", "decision")))
    pieces = list(Fleet(configuration).feed(batch))
    fleet = Fleet(configuration)
    singly = [each.jsonl() for row in range(120) for each in fleet.feed(batch.take([row]))]
    assert b"".join(piece.jsonl() for piece in pieces) == b"".join(singly)
    assert sum(piece.observations for piece in pieces) == 3 * (39 * 900 + 1)
    assert max(piece.observations for piece in pieces) < 20_000


def test_a_stream_without_a_model_is_told_so_until_it_has_one():
    fleet = Fleet(Configuration.of({"a": DIE}))
    first, second = send(fleet, "hall/b", "hall/b")
    assert (first["type"], first["stream"], second["n"]) == ("error", "hall/b", 2)
    assert "no hall%2Fb.toml or default.toml" in first["reason"]
    assert fleet.model_of("hall/b") is None
    assert not records_of(fleet.reconfigure(Configuration.of({"a": DIE, "hall/b": LEVEL})))
    assert list(send(fleet, "hall/b")[0]["posterior"]) == ["low", "high"]
    assert send(fleet, "hall/b", payload=b"x")[0]["n"] == 3


@pytest.mark.parametrize("evicting", [False, True])
@pytest.mark.parametrize(
    ("models", "interrupted"),
    [
        (MODELS, ""),
        (MODELS | {"a": LEVEL}, "a"),
        (MODELS | {"c": DIE}, "c"),
        (MODELS | {"default": DIE}, "cd"),
        ({"default": CASINO}, "ab"),
    ],
)
def test_a_change_begins_new_epochs_only_for_the_streams_it_touches(models, interrupted, evicting):
    shelf = Shelf()
    fleet, changed = Fleet(Configuration.of(MODELS), shelf), Configuration.of(models)
    send(fleet, *"abcd")
    shelf.evict(fleet, keep=0 if evicting else 9)
    assert fleet.interrupted_by(changed) == list(interrupted)
    flushed = records_of(play(fleet, [changed.change(0)]))
    assert [record["stream"] for record in flushed] == list(interrupted)
    for record in send(fleet, *"abcd"):
        assert (record["epoch"], record["t"]) == (
            (1, 0) if record["stream"] in interrupted else (0, 1)
        )
        assert tuple(record["posterior"]) == models.get(record["stream"], models["default"]).states
    assert (fleet.streams.count, fleet.configuration) == (4, changed)


def test_routes_read_their_own_fields_and_never_share_a_sequence():
    plugs = Route({"default": LEVEL}, Options(fields=Fields(obs=("ENERGY.Power",))), "tele/+")
    configuration = Configuration((Route({"default": CASINO}, OPTIONS, "dice/+"), plugs))
    fleet, power = Fleet(configuration), b'{"ENERGY": {"Power": 4.5}}'
    assert send(fleet, "x", route="tele/+", payload=power)[0]["obs"] == 4.5
    moved = Fleet(Configuration.read(configuration.change(0)))
    moved.streams.restore("x", fleet.streams.export("x"))
    assert "fed by the route 'tele/+'" in send(moved, "x", route="dice/+")[0]["reason"]
    assert send(moved, "x", route="tele/+", payload=power)[0]["t"] == 1
    assert "which is gone" in send(moved, "x", route="old/+")[0]["reason"]
    list(moved.flush("x"))
    (record,) = send(moved, "x", route="dice/+")
    assert (record["epoch"], list(record["posterior"])) == (1, ["fair", "loaded"])


def test_each_model_takes_its_own_columns_of_a_log():
    configuration = Configuration.of({"a": reading("heat", "damp"), "b": reading("power", "heat")})
    assert configuration.observed.features == ("heat", "damp", "power")
    records = records_of(Fleet(configuration).feed(Batch([[1, 2, None], [3, None, 4]], ["a", "b"])))
    assert [record["obs"] for record in records] == [[1, 2], [4, 3]]


def test_the_streams_fed_longest_ago_are_evicted_first_whatever_their_model():
    fleet = Fleet(Configuration.of(MODELS))
    for stream in "cabdaaa":
        send(fleet, stream)
    assert fleet.streams.oldest(keep=1) == list("cbd")


@pytest.mark.parametrize("restarted", [False, True])
def test_quiet_streams_of_every_model_step_and_fall_silent_from_the_archive(restarted):
    shelf, start, records = Shelf(), 1_800_000_000, []
    fleet = Fleet(TIMED.with_options(expire=None), shelf)
    records_of(play(fleet, [Message(start + 0.5, stream, b"5") for stream in "abc"]))
    shelf.evict(fleet)
    fleet = Fleet(fleet.configuration, shelf) if restarted else fleet
    while (due := fleet.next_deadline()) is not None:
        records += records_of(fleet.tick(due))
        shelf.evict(fleet)
    alerts = [(each["stream"], each["kind"]) for each in records if each["type"] == "alert"]
    assert sorted(alerts) == [(stream, "silence") for stream in "abc"]
    steps = [each["stream"] for each in records if each["type"] == "posterior"]
    assert (steps.count("a"), steps.count("b")) == (4, 20)


def test_names_that_look_alike_are_one_stream_with_one_model():
    fleet = Fleet(Configuration.of({"cafe\u0301": LEVEL, "default": CASINO}))
    records = send(fleet, "caf\u00e9", "cafe\u0301 ")
    assert [(each["t"], "low" in each["posterior"]) for each in records] == [(0, True), (1, True)]


def test_a_glance_judges_each_message_by_its_own_model():
    fleet = Fleet(Configuration.of({"a": DIE, "b": LEVEL}))
    a, b, c = fleet.glance([Message(0, stream, b"7.5") for stream in "abc"])
    assert ("7.5" in a[1], b, "no model" in c[1]) == (True, ("b", None), True)
    assert not fleet.streams.names()


def test_one_model_is_stored_as_in_format_1_and_decoded_by_one_engine():
    configuration = Configuration.of(CASINO, OPTIONS)
    assert HMM.from_bytes(configuration.saved()[0]).fingerprint == CASINO.fingerprint
    assert configuration.saved()[1]["lag"] == 3
    assert isinstance(Fleet(configuration).streams.sole, Engine)


def test_a_folder_names_its_models_as_topics_name_streams(tmp_path):
    with pytest.raises(ModelError, match="holds no models"):
        load_models(tmp_path)
    names = ["default", "hall/fridge", "100%", ".", "tâble 7", "a.b"]
    for name in names:
        DIE.save(tmp_path / file_name(name))
    for other in "._default.toml", "notes.txt":
        (tmp_path / other).write_bytes(b"\0")
    assert sorted(load_models(tmp_path)) == sorted(names)
    DIE.save(tmp_path / "hall%2ffridge.toml")
    with pytest.raises(ModelError, match="serves the stream 'hall/fridge' too"):
        load_models(tmp_path)
