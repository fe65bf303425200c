"""Epochs, model changes, and streams that leave memory and come back."""

import random
import tracemalloc
import zlib

import pytest

from streamhmm import HMM, Gaussian, ModelError, SnapshotError, load
from streamhmm.engine import Batch, Engine, Options
from streamhmm.engine.saved import SavedStream
from tests.support.engine import Shelf, model_m, parse, pick, send, story

M = model_m()
CASINO = load("casino")


def test_a_flush_starts_the_next_epoch_of_that_stream_alone():
    engine = Engine(M)
    send(engine, "a", "a", stream="x")
    send(engine, "a", stream="y")
    assert pick(parse(engine.flush("x")), "decision", "stream", "t") == [("x", 0), ("x", 1)]
    assert parse(engine.flush("x")) == parse(engine.flush("unheard of")) == []
    records = send(engine, "a", stream="x") + send(engine, "a", stream="y")
    assert pick(records, "posterior", "epoch", "t") == [(1, 0), (0, 1)]
    assert sorted(engine.streams) == ["x", "y"]


def test_forget_keeps_only_what_identifies_records():
    shelf = Shelf()
    engine = Engine(M, archive=shelf)
    send(engine, {"obs": "a", "seq": 1}, "?")
    assert pick(parse(engine.forget("default")), "decision", "epoch", "t") == [(0, 0)]
    assert parse(engine.forget("default")) == []
    shelf.evict(engine)
    assert SavedStream.from_bytes(shelf["default"]).forgotten
    assert len(shelf["default"]) < 30
    assert engine.streams.count == 0
    records = send(engine, {"obs": "a", "seq": 1}, "?")
    assert (records[0]["epoch"], records[1]["n"], engine.streams.count) == (1, 2, 1)


def test_a_model_change_flushes_every_stream_under_the_old_model():
    shelf = Shelf()
    engine = Engine(M, archive=shelf)
    send(engine, "b", stream="on disk")
    shelf.evict(engine)
    send(engine, "a", stream="in memory")
    records = parse(engine.reconfigure(CASINO, Options(lag=0)))
    assert pick(records, "decision", "stream", "state") == [("in memory", "0"), ("on disk", "1")]
    assert pick(send(engine, 6, stream="on disk"), "decision", "epoch", "state") == [(1, "loaded")]


def test_a_change_that_leaves_decoding_alone_or_is_refused_keeps_the_epoch():
    engine = Engine(M)
    send(engine, "a")
    assert parse(engine.reconfigure(model_m(), Options(missing=("x",)))) == []
    with pytest.raises(ModelError, match="lag"):
        list(engine.reconfigure(M, Options(lag=-1)))
    assert pick(send(engine, "x"), "posterior", "epoch", "t", "obs") == [(0, 1, None)]


def test_the_limit_on_streams_counts_archived_ones_and_forget_makes_room():
    shelf = Shelf()
    engine = Engine(M, Options(max_streams=2), shelf)
    send(engine, *({"stream": name, "obs": "a"} for name in "xy"))
    shelf.evict(engine)
    error, known = send(engine, *({"stream": name, "obs": "a"} for name in "zx"))
    assert (error["stream"], known["t"]) == ("default", 1)
    assert "no room for the stream 'z'" in error["reason"]
    list(engine.forget("y"))
    list(engine.forget("default"))
    assert send(engine, "a", stream="z")[0]["type"] == "posterior"


def test_dirty_idle_and_oldest():
    engine = Engine(M)
    for name in "xyz":
        send(engine, "a", stream=name)
    streams, then = engine.streams, engine.streams.clock
    streams.mark_clean("xyz")
    send(engine, "?", stream="x")
    assert streams.dirty() == ["x"]
    assert sorted(streams.idle(then)) == ["y", "z"]
    assert (streams.oldest(keep=2), streams.oldest(keep=3)) == (["y"], [])
    list(engine.flush("z"))
    assert sorted(streams.dirty()) == ["x", "z"]


def test_an_export_moves_a_stream_to_another_engine_and_name():
    first, second = Engine(M), Engine(M)
    send(first, {"obs": "a", "time": "then"}, stream="x")
    second.streams.restore("y", first.streams.export("x"))
    assert first.streams.export("y") is None
    assert (second.streams.count, second.streams.dirty()) == (1, ["y"])
    records = send(second, "b", stream="y") + parse(second.flush())
    assert records[0]["posterior"]["0"] == pytest.approx(0.410526, abs=1e-6)
    assert pick(records, "decision", "time") == ["then", None]


def test_a_damaged_newer_or_foreign_export_is_refused_and_changes_nothing():
    engine = Engine(M)
    send(engine, {"obs": "a", "seq": 0, "time": 5})
    data = engine.streams.export("default")
    flipped = [data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in range(len(data))]
    for damaged in [*flipped, *(data[:size] for size in range(len(data)))]:
        with pytest.raises(SnapshotError):
            engine.streams.restore("default", damaged)
    with pytest.raises(SnapshotError, match="upgrade streamhmm"):
        engine.streams.restore("default", data[:3] + b"\x03" + data[4:])
    with pytest.raises(SnapshotError, match="damaged"):
        engine.streams.restore(
            "default", b"SHS\x01\x01" + zlib.crc32(b"SHS\x01\x01").to_bytes(4, "little")
        )
    assert engine.streams.export("default") == data
    for other in Engine(CASINO), Engine(M, Options(lag=3)):
        with pytest.raises(SnapshotError):
            other.streams.restore("default", data)
        assert len(other.streams) == 0


def test_memory_for_each_stream_is_small_and_stops_growing():
    engine = Engine(CASINO)
    names = [f"table-{number}" for number in range(2000)]

    def feed(steps):
        for seq in steps:
            for _ in engine.feed(Batch([6] * 2000, names, seqs=[seq] * 2000)):
                pass
        return tracemalloc.get_traced_memory()[0] / 2000

    send(engine, {"obs": 6, "seq": 0})
    tracemalloc.start()
    try:
        young = feed(range(10))
    finally:
        tracemalloc.stop()
    assert young < 1.2 * engine.streams.pool.bytes_per_stream + 1000

    list(engine.feed(Batch([1] * 50_000, "long", seqs=list(range(50_000)))))
    assert len(engine.streams.export("long")) < engine.streams.bytes_per_stream


def play(model, options, events, rng=None):
    """With `rng`, in random batches, with evictions and with restarts from the saved streams."""
    shelf, outputs, waiting = Shelf(), [], []
    engine = Engine(model, options, shelf)
    for event in events:
        if isinstance(event, tuple) or (rng and rng.random() < 0.3):
            outputs += engine.feed_payloads(waiting)
            waiting = []
            if rng and rng.random() < 0.4:
                shelf.evict(engine, keep=rng.randrange(4))
            if rng and rng.random() < 0.1:
                shelf.save(engine)
                count, engine = engine.streams.count, Engine(model, engine.options, shelf)
                engine.streams.count = count
        if isinstance(event, bytes):
            waiting.append(event)
        elif event[0] == "lag":
            for records in engine.reconfigure(model, Options(lag=event[1], max_streams=4)):
                outputs.append(records)
                if rng:
                    shelf.evict(engine)
        else:
            outputs += getattr(engine, event[0])(event[1])
    shelf.save(engine)
    return outputs, dict(shelf)


@pytest.mark.parametrize("seed", range(24))
def test_batching_eviction_and_restarts_change_no_byte(seed):
    rng = random.Random(seed)
    model, values = [
        (CASINO, [6, 6, 6, 6, 6, 1, None, 9]),
        (model_m("abc"), "aabbc?"),
        (HMM([1, 0], [[0.9, 0.1], [0.1, 0.9]], Gaussian([0, 2], [1, 1])), [0.1, 2.5, 1e200, None]),
    ][seed % 3]
    flags = {name: rng.random() < 0.4 for name in ("early", "legal_path", "confidence")}
    options = Options(lag=rng.choice([0, 1, 5, 32]), max_streams=4, **flags)
    events = story(rng, values)
    (plain, saved), (disturbed, saved_again) = (
        play(model, options, events, each) for each in (None, rng)
    )
    assert b"".join(each.jsonl() for each in plain) == b"".join(each.jsonl() for each in disturbed)
    assert [m for each in plain for m in each.messages()] == [
        m for each in disturbed for m in each.messages()
    ]
    assert saved == saved_again

    records = parse(plain)
    identities = [tuple(map(each.get, ("stream", "epoch", "t", "type", "n"))) for each in records]
    assert len(set(identities)) == len(identities)
    position = "stream", "epoch", "t", "seq", "time"
    by_stream = [
        sorted(pick(records, kind, *position), key=lambda row: row[0])
        for kind in ("posterior", "decision")
    ]
    assert by_stream[0] == by_stream[1]
    assert len(pick(records, "alert", "t")) == len(pick(records, "alert_end", "t"))


@pytest.mark.parametrize("seed", range(4))
def test_a_stream_s_records_do_not_depend_on_the_other_streams(seed):
    events = story(random.Random(seed), [6, 6, 1, 9])
    sent = [each for each in events if isinstance(each, bytes) and each.startswith(b"{")]
    together = send(Engine(CASINO, Options(lag=5)), *sent)
    for name in "wxyz":
        own = [each for each in sent if f'"stream": "{name}"'.encode() in each]
        alone = send(Engine(CASINO, Options(lag=5)), *own)
        assert alone == [each for each in together if each["stream"] == name]


def test_an_open_alert_travels_with_its_stream_until_it_ends():
    first, second = Engine(load("casino")), Engine(load("casino"))
    rolls = [b'{"obs": 6, "seq": %d, "time": "noon"}' % seq for seq in range(40)]
    [alert] = [event for records in first.feed_payloads(rolls) for event in records.events]
    saved = first.streams.export("default")
    second.streams.restore("default", saved)
    assert alert["type"] == "alert"
    assert second.streams.open_alerts("default") == [alert]
    list(second.flush())
    assert SavedStream.from_bytes(second.streams.export("default")).alerts == {}


def test_names_that_look_alike_are_one_stream_unless_one_is_already_kept():
    old, engine = Engine(M, Options(plain_names=False)), Engine(M)
    send(old, "a", stream="kept ")
    engine.streams.restore("kept ", old.streams.export("kept "))
    names = ["caf\u00e9", "cafe\u0301 ", "kept "]
    records = send(engine, *({"stream": name, "obs": "a"} for name in names))
    assert pick(records, "posterior", "stream", "t") == [(names[0], 0), (names[0], 1), ("kept ", 1)]
    assert pick(parse(engine.flush(names[1])), "decision", "t") == [0, 1]
