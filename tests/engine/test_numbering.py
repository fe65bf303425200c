"""Each row of the table of sequence numbers."""

import pytest

from streamhmm.engine import Batch, Engine, Options
from tests.support.engine import decode, model_m, parse, payload, pick, send

M = model_m()


def numbered(text, **fields):
    """ "1a 2b" is seq 1 with a, then seq 2 with b."""
    return [{"seq": int(word[:-1]), "obs": word[-1], **fields} for word in text.split()]


def accepted(records):
    return pick(records, "posterior", "epoch", "t", "seq", "obs")


def test_a_repeat_is_not_counted_twice():
    engine = Engine(M)
    (records,) = engine.feed_payloads(list(map(payload, numbered("1a 2b 2b 1a"))))
    assert records.repeats == 2
    assert accepted(records.dicts()) == [(0, 0, 1, "a"), (0, 1, 2, "b")]
    assert records.dicts()[-1]["posterior"]["0"] == pytest.approx(0.410526, abs=1e-6)
    assert accepted(send(engine, {"seq": "2", "obs": " B "}, *numbered("3a"))) == [(0, 2, 3, "a")]


def test_each_missed_number_is_a_missing_observation():
    records = decode(M, numbered("5a 7b"))
    assert records[1] == {"type": "gap", "stream": "default", "epoch": 0, "t": 1, "missed": 1}
    assert accepted(records) == [(0, 0, 5, "a"), (0, 1, 6, None), (0, 2, 7, "b")]
    assert pick(records, "decision", "t", "seq") == [(0, 5), (1, 6), (2, 7)]
    first = [each["0"] for each in pick(records, "posterior", "posterior")]
    assert first == pytest.approx([0.727273, 0.709091, 0.395866], abs=1e-6)


def test_a_gap_of_over_a_thousand_starts_an_epoch():
    assert accepted(decode(M, numbered("0a 1001b")))[-1] == (0, 1001, 1001, "b")
    records = decode(M, numbered("0a 1002b"))
    assert [(each["type"], each["epoch"], each["t"]) for each in records] == [
        ("posterior", 0, 0),
        ("gap", 0, 1),
        ("decision", 0, 0),
        ("posterior", 1, 0),
        ("decision", 1, 0),
    ]
    assert records[1]["missed"] == 1001


def test_gaps_never_share_an_identity():
    records = decode(M, numbered("0? 5000? 10000? 15000a"))
    assert pick(records, "gap", "epoch", "t") == [(0, 0), (1, 0), (2, 0)]


@pytest.mark.parametrize("last", [4, 5000])
def test_a_late_message_is_an_error_but_an_earlier_one_is_still_a_repeat(last):
    engine = Engine(M)
    send(engine, *numbered(f"0a 1b {last}a"))
    records = send(engine, *numbered(f"2a 1b {last}a 0a 3b"))
    assert [(each["type"], each["seq"]) for each in records] == [("error", 2), ("error", 3)]
    assert "late" in records[0]["reason"]


@pytest.mark.parametrize(("back", "repeat"), [(1024, True), (1025, False)])
@pytest.mark.parametrize("count", [2048, 2111])
def test_the_last_1024_messages_are_remembered(back, repeat, count):
    engine = Engine(M)
    list(engine.feed(Batch(["a"] * count, seqs=list(range(count)))))
    records = send(engine, *numbered(f"{count - back}a"))
    assert accepted(records) == ([] if repeat else [(1, 0, count - back, "a")])


def test_a_lossy_stream_remembers_a_bounded_number_of_gaps():
    engine = Engine(M, Options(lag=0))
    seqs = [seq for seq in range(20_000) if seq % 20 != 7]
    list(engine.feed(Batch(["a"] * len(seqs), seqs=seqs)))
    assert len(engine.streams.export("default")) < 5500
    oldest = seqs[-1024]
    assert send(engine, *numbered(f"{oldest}a")) == []
    late = next(seq for seq in range(oldest, 20_000) if seq % 20 == 7)
    assert pick(send(engine, *numbered(f"{late}a")), "error", "seq") == [late]


def test_an_old_gap_is_remembered_while_there_are_few():
    engine = Engine(M)
    seqs = [0, *range(2, 3000), 3001]
    list(engine.feed(Batch(["a"] * len(seqs), seqs=seqs)))
    assert pick(send(engine, *numbered("1a")), "error", "seq") == [1]


def test_other_content_under_an_earlier_number_is_a_restart():
    records = decode(M, numbered("0a 1a 2a 0b 1b"))
    assert accepted(records)[3:] == [(1, 0, 0, "b"), (1, 1, 1, "b")]
    assert [each["type"] for each in records[3:7]] == ["decision"] * 3 + ["posterior"]
    timed = decode(M, numbered("0a", time=1) + numbered("0a", time=2))
    assert pick(timed, "posterior", "epoch") == [0, 1]


def test_messages_dropped_for_matching_the_old_run_open_the_new_epoch():
    engine = Engine(M)
    send(engine, *numbered("0a 1? 2b 3a 4a", time="noon"))
    assert send(engine, *numbered("4a 0a 1? 2b 1?", time="noon")) == []
    records = send(engine, *numbered("3b 0a 4a", time="noon")) + parse(engine.flush())
    assert accepted(records) == [(1, 0, 0, "a"), (1, 1, 2, "b"), (1, 2, 3, "b"), (1, 3, 4, "a")]
    assert pick(records, "error", "n", "seq") == [(2, 1)]
    assert set(pick(records, "decision", "time")) == {"noon"}


def test_a_true_repeat_does_not_open_a_later_epoch():
    assert accepted(decode(M, numbered("0a 1a 0a 2a 1b")))[3:] == [(1, 0, 1, "b")]


def test_a_changed_run_is_a_restart_with_or_without_seq():
    records = decode(M, numbered("0a 1a", run="x") + numbered("0a 0a", run="y") + numbered("1a"))
    assert pick(records, "posterior", "epoch", "t") == [(0, 0), (0, 1), (1, 0), (1, 1)]
    records = decode(M, [{"obs": "a", "run": run} for run in (1, "1", 2, None, 2)])
    assert pick(records, "posterior", "epoch") == [0, 0, 1, 1, 1]


def test_a_rejected_message_uses_up_its_number():
    records = decode(M, [*numbered("0a 1? 1?"), {"seq": 2}, *numbered("3b")])
    assert accepted(records) == [(0, 0, 0, "a"), (0, 1, 3, "b")]
    assert pick(records, "error", "seq") == [1, 2]
    assert pick(records, "gap", "t") == []


@pytest.mark.parametrize("seq", [-1, 1.5, "x", True, [1], 2**63, "9" * 5000, float("inf")])
def test_a_bad_seq_is_rejected(seq):
    (record,) = decode(M, [{"obs": "a", "seq": seq}])
    assert "seq must be a whole number" in record["reason"]


def test_the_largest_seq_and_its_spellings():
    assert pick(decode(M, numbered(f"{2**63 - 2}a")), "decision", "seq") == [2**63 - 2]
    records = decode(M, [{"obs": "a", "seq": seq} for seq in (1, 2.0, " 3 ", "4.0", "", "NA")])
    assert pick(records, "posterior", "seq") == [1, 2, 3, 4, None, None]


def test_repeats_are_known_after_a_flush_and_a_model_change():
    engine = Engine(M)
    send(engine, *numbered("0a 1b"))
    list(engine.flush())
    list(engine.reconfigure(model_m("bac"), Options()))
    assert accepted(send(engine, *numbered("1b 2a"))) == [(1, 0, 2, "a")]


@pytest.mark.parametrize("listed", [False, True])
def test_the_output_of_many_gaps_comes_in_bounded_pieces(listed):
    sent = [{"obs": "a", "seq": 1000 * step} for step in range(200)]
    if listed:
        sent = [sent[start : start + 2] for start in range(0, 200, 2)]
    sizes = [each.observations for each in Engine(M).feed_payloads(list(map(payload, sent)))]
    assert sum(sizes) == 199_001
    assert max(sizes) < 10_000


def test_one_payload_fills_at_most_100_000_numbers():
    sent = [{"obs": "a", "seq": 1001 * step} for step in range(200)]
    (records,) = Engine(M).feed_payloads([payload(sent)])
    assert records.observations == 100_200
    assert [each["epoch"] for each in records.events] == [0] * 100 + list(range(99))
