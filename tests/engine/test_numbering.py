"""Each row of the table of sequence numbers."""

import random

import numpy as np
import pytest

from streamhmm import HMM, Categorical
from streamhmm.engine import PASSED_OVER, Batch, Engine, Options
from streamhmm.engine.counts import NO_COUNTER, dropped
from streamhmm.engine.events import Message
from tests.support.engine import counted, decode, deliver, model_m, parse, payload, pick, send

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
    records = decode(M, numbered("0a 1002b 1003a"))
    assert [(each["type"], each["epoch"], each["t"]) for each in records] == [
        ("posterior", 0, 0),
        ("gap", 0, 1),
        ("decision", 0, 0),
        ("posterior", 1, 0),
        ("posterior", 1, 1),
        ("decision", 1, 0),
        ("decision", 1, 1),
    ]
    assert records[1]["missed"] == 1001


def test_gaps_never_share_an_identity():
    records = decode(M, numbered("0? 5000? 5001? 10000? 10001? 15000a 15001a"))
    assert pick(records, "gap", "epoch", "t") == [(0, 0), (1, 0), (2, 0)]


@pytest.mark.parametrize("last", [4, 25])
def test_a_late_message_is_an_error_but_an_earlier_one_is_still_a_repeat(last):
    engine = Engine(M)
    send(engine, *numbered(f"0a 1b {last}a {last + 1}a"))
    records = send(engine, *numbered(f"2a 1b {last}a 0a 3b {last + 2}a"))[:-1]
    assert [(each["type"], each["seq"]) for each in records] == [("error", 2), ("error", 3)]
    assert "late" in records[0]["reason"]


@pytest.mark.parametrize(("back", "errors"), [(1024, 0), (1160, 1)])
@pytest.mark.parametrize("count", [2048, 2111])
def test_the_last_1024_messages_are_remembered(back, errors, count):
    engine = Engine(M)
    list(engine.feed(Batch(["a"] * count, seqs=list(range(count)))))
    records = send(engine, *numbered(f"{count - back}a {count}a"))
    assert [each["type"] for each in records] == ["error"] * errors + ["posterior", "decision"]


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
    timed = decode(M, numbered("0a 1a", time=1) + numbered("0a 1a", time=2))
    assert pick(timed, "posterior", "epoch") == [0, 0, 1, 1]


def test_messages_dropped_for_matching_the_old_run_open_the_new_epoch():
    engine = Engine(M)
    send(engine, *numbered("0a 1? 2b 3a 4a", time="noon"))
    assert send(engine, *numbered("4a 0a 1? 2b 1?", time="noon")) == []
    records = send(engine, *numbered("3b 0a 4a", time="noon")) + parse(engine.flush())
    assert accepted(records) == [(1, 0, 0, "a"), (1, 1, 2, "b"), (1, 2, 3, "b"), (1, 3, 4, "a")]
    assert pick(records, "error", "n", "seq") == [(2, 1)]
    assert set(pick(records, "decision", "time")) == {"noon"}


def test_a_true_repeat_does_not_open_a_later_epoch():
    assert accepted(decode(M, numbered("0a 1a 0a 2a 1b 2b")))[3:] == [
        (1, 0, 1, "b"),
        (1, 1, 2, "b"),
    ]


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


def test_a_list_with_a_huge_answer_gets_it_in_bounded_pieces_however_it_is_batched():
    sent = payload([{"obs": "a", "seq": 1001 * step} for step in range(101)])
    model = HMM(np.ones(60) / 60, np.eye(60), Categorical(np.ones((60, 1)), "a"))
    answers = []
    for batches in [[b"a", sent, b'["a"]']], [[b"a"], [sent], [b'["a"]']]:
        engine = Engine(model, Options(only=("decision",)))
        outputs = [records for batch in batches for records in engine.feed_payloads(batch)]
        assert max(each.observations for each in outputs) < 10_000
        assert sum(each.observations for each in outputs) == 100_103
        answers.append([answer for each in outputs for answer in each.messages()])
    assert answers[0] == answers[1]


def test_a_flush_at_a_long_lag_comes_in_bounded_pieces():
    engine = Engine(M, Options(lag=50_000))
    list(engine.feed(Batch(["a"] * 40_000)))
    sizes = [len(each.dicts()) for each in engine.flush()]
    assert (sum(sizes), max(sizes)) == (40_000, 4096)


@pytest.mark.parametrize("reorder", [0, 1])
@pytest.mark.parametrize(("bits", "first"), [(8, 0), (16, 65_000), (32, 2**32 - 700)])
def test_a_counter_that_wraps_goes_on_and_its_repeats_are_dropped(bits, first, reorder):
    seqs = [seq % 2**bits for seq in range(first, first + 3000)]
    sent = [
        seq for at in range(0, 3000, 5) for seq in seqs[at : at + 5] + seqs[max(at - 3, 0) : at + 5]
    ]
    engine = Engine(M, Options(reorder=reorder))
    outputs = list(engine.feed(Batch(["a"] * len(sent), seqs=sent)))
    assert accepted(parse(outputs)) == [(0, t, seq, "a") for t, seq in enumerate(seqs)]
    assert list(dropped(counted(outputs)).values()) == [len(sent) - 3000]


def test_numbers_missed_across_a_wrap_are_an_ordinary_gap():
    assert [seq for *_, seq, _ in accepted(decode(M, numbered("253a 254a 1b")))] == [
        253,
        254,
        255,
        0,
        1,
    ]


def test_a_counter_may_pass_256_after_it_seemed_to_wrap():
    seqs = [*range(250), *range(600)]
    records = parse(Engine(M).feed(Batch(["a"] * 850, seqs=seqs)))
    assert [seq for *_, seq, obs in accepted(records) if obs] == seqs


@pytest.mark.parametrize("reorder", [0, 1])
@pytest.mark.parametrize("wild", [2**32 - 1, 2**63 - 2, 5000, 900, 130, 3])
def test_one_wild_number_costs_no_other_message_and_no_epoch(wild, reorder):
    sent = [{"seq": seq, "obs": "a"} for seq in range(1200)]
    sent.insert(100, {"seq": wild, "obs": "b"})
    records = decode(M, sent, reorder=reorder)
    good = [(epoch, seq) for epoch, _, seq, obs in accepted(records) if obs == "a"]
    assert good == [(0, seq) for seq in range(1200)]
    if reorder:
        assert pick(records, "error", "seq") == [wild]
        assert pick(records, "gap", "t") == []


def test_a_reused_number_is_an_error_and_changes_nothing():
    clean = numbered("0a 1b 2a 3a 4b 5a")
    records = decode(M, [*clean[:5], *numbered("3b"), clean[5]])
    assert pick(records, "error", "seq") == [3]
    assert [each for each in records if each["type"] != "error"] == decode(M, clean)
    assert pick(decode(M, [*clean, *numbered("3b")]), "error", "seq") == [3]


@pytest.mark.parametrize("text", ["0a 1? 1b 2a 1b 1?", "0a 1? 2a 1b 1b"])
def test_a_rejected_number_is_accepted_once_when_it_comes_mended(text):
    records = decode(M, numbered(text))
    assert sorted((epoch, seq) for epoch, _, seq, _ in accepted(records)) == [
        (0, 0),
        (0, 1),
        (0, 2),
    ]


@pytest.mark.parametrize("by_run", [False, True])
@pytest.mark.parametrize("burst", [1, 4])
@pytest.mark.parametrize("offset", [0, 100, -70, 50_000])
def test_two_publishers_are_said_once_and_then_lose_nothing(offset, burst, by_run):
    sent = [
        {"seq": 100 + start + step + ahead, "obs": obs, **({"run": obs} if by_run else {})}
        for start in range(0, 600, burst)
        for ahead, obs in [(0, "a"), (offset, "b")]
        for step in range(burst)
    ]
    records = decode(M, sent, reorder=1)
    assert sum(each.startswith(NO_COUNTER) for each in pick(records, "error", "reason")) == 1
    assert pick(records, "posterior", "obs")[-600:] == [each["obs"] for each in sent[-600:]]
    assert len(set(pick(records, "posterior", "epoch"))) <= 5


def test_a_seq_that_is_a_sequence_s_id_is_soon_ignored():
    rng = random.Random(1)
    sent = [{"seq": row // 50, "obs": rng.choice("ab")} for row in range(1000)]
    engine = Engine(M, Options(reorder=1))
    outputs = [*engine.feed_payloads(list(map(payload, sent))), *engine.flush()]
    records = parse(outputs)
    *lost, said = pick(records, "error", "reason")
    assert said.startswith(NO_COUNTER)
    assert len(accepted(records)) + len(lost) + counted(outputs)["repeats"] == 1000
    assert len(accepted(records)) > 950


def test_many_short_counts_from_zero_are_so_many_epochs():
    sent = numbered("0a 1a 2a 0b 1b 2b") * 30
    assert pick(decode(M, sent, reorder=1), "posterior", "epoch") == [
        row // 3 for row in range(180)
    ]


def test_messages_out_of_order_are_put_in_order_without_a_clock():
    assert decode(M, numbered("1b 0a 3a 2a 6b 4a 5b"), reorder=1) == decode(
        M, numbered("0a 1b 2a 3a 4a 5b 6b")
    )


def test_without_a_clock_the_wait_is_for_1024_messages():
    engine = Engine(M, Options(reorder=1))
    assert len(parse(engine.feed(Batch(["a"] * 1025, seqs=[0, *range(2, 1026)])))) == 1
    assert pick(send(engine, *numbered("1026a")), "gap", "missed") == [1]


def test_a_tick_ends_the_wait_for_a_number_and_reports_a_misfit():
    engine = Engine(M, Options(reorder=1))
    assert len(deliver(engine, 100, *numbered("0a 1a 3b"))) == 2
    assert (engine.next_deadline(), parse(engine.tick(100.9))) == (101, [])
    assert [each["type"] for each in parse(engine.tick(101))] == ["gap", "posterior", "posterior"]
    assert engine.next_deadline() is None
    assert deliver(engine, 200, *numbered("0b")) == []
    assert pick(parse(engine.tick(201)), "error", "seq") == [0]
    assert accepted(deliver(engine, 300, *numbered("1b"))) == [(1, 0, 0, "b"), (1, 1, 1, "b")]


@pytest.mark.parametrize(("decoded", "resent"), [(3000, 2500), (3000, 3000), (0, 0)])
def test_thousands_of_messages_may_be_redelivered_half_a_minute_after_a_reconnect(decoded, resent):
    sent = [{"seq": seq, "obs": "ab"[seq % 7 == 0]} for seq in range(12_000)]
    engine = Engine(M, Options(reorder=1))
    records = deliver(engine, 0, *sent[:decoded])
    engine.resume(10, patience=45)
    records += deliver(engine, 11, *sent[5500:])
    assert (engine.next_deadline(), parse(engine.tick(40))) == (55, [])
    records += deliver(engine, 41, *sent[resent:5500])
    assert records == send(Engine(M), *sent)


def test_a_repeat_is_known_after_thousands_more_while_a_broker_may_redeliver():
    sent = [{"seq": seq, "obs": "ab"[seq % 7 == 0]} for seq in range(6000)]
    engine = Engine(M, Options(reorder=1))
    deliver(engine, 0, *sent[:1000])
    engine.resume(10, patience=45)
    deliver(engine, 11, *sent[1000:])
    assert deliver(engine, 41, *sent[200:1000]) == []
    assert engine.next_deadline() is None


def test_a_glance_says_what_cannot_be_read_and_changes_nothing():
    engine = Engine(M)
    sent = [b"a", b"?", b'["?", "a"]', b'{"stream": "x", "battery": 3}', b"[]"]
    streams, reasons = zip(*engine.glance([Message(0, None, each) for each in sent]), strict=True)
    assert streams == ("default", "default", "default", "x", "default")
    assert [each and each[:12] for each in reasons] == [
        None,
        "'?' is not o",
        None,
        PASSED_OVER[:12],
        None,
    ]
    assert len(engine.streams) == 0
