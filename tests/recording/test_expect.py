"""`replay --expect`."""

import json

import pytest

from tests.support.cli import run
from tests.support.recordings import messages, record


@pytest.fixture
def records(tmp_path):
    (live,) = record(tmp_path / "night.jsonl", messages(60), lag=2)
    return [json.loads(line) for line in live.splitlines()]


@pytest.fixture
def compare(tmp_path):
    def compare(saved, *flags, status=0):
        lines = (each if isinstance(each, str) else json.dumps(each) for each in saved)
        (tmp_path / "saved").write_text("".join(f"{line}\n" for line in lines))
        log, flags = tmp_path / "night.jsonl", [*flags, "--expect", tmp_path / "saved"]
        outcome = run("replay", "casino", log, "--no-flush", *flags, status=status)
        return outcome.stdout or outcome.stderr

    return compare


def test_equal_records_pass(records, compare):
    assert compare(records) == f"All {len(records)} records are as expected.\n"


@pytest.mark.parametrize(("change", "status"), [(5e-10, 0), (5e-9, 1)])
def test_numbers_may_differ_by_a_billionth(records, compare, change, status):
    records[0]["posterior"]["fair"] += change
    compare(records, status=status)


def test_the_first_difference_is_shown_with_its_line_and_field(records, compare):
    decisions = [index for index, each in enumerate(records) if each["type"] == "decision"]
    for index in decisions[3:]:
        records[index]["state"] = "other"
    place, expected, got = compare(records, status=1).splitlines()
    assert place.endswith(f"saved, line {decisions[3] + 1}: `state` differs")
    assert json.loads(expected.removeprefix("  expected")) == records[decisions[3]]
    assert json.loads(got.removeprefix("  got"))["state"] in ("fair", "loaded")


def test_a_missing_or_an_extra_record_or_field_fails(records, compare):
    assert f"lacks record {len(records)}" in compare(records[:-1], status=1)
    assert "lacks record 1" in compare([], status=1)
    assert "did not give" in compare([*records, records[-1] | {"t": 999}], status=1)
    assert "only one has `extra`" in compare([*records[:-1], records[-1] | {"extra": 0}], status=1)


def test_a_repeat_must_equal_its_original(records, compare):
    assert "did not give" in compare([*records, records[-1] | {"state": "other"}], status=1)


def test_a_subscribers_order_lists_topics_and_repeats_do_not_matter(records, compare):
    by_topic = sorted(records, key=lambda each: (each["type"], each["stream"]))
    lines = [f"streamhmm/out/x/y {json.dumps(each)}" for each in by_topic[9:]]
    compare(["streamhmm/status online", by_topic[:9], *by_topic[5:9], *lines, lines[-1]])


def test_only_applies_to_both_sides(records, compare):
    decisions = [each for each in records if each["type"] == "decision"]
    assert "--only" in compare(decisions, status=1)
    assert compare(decisions, "--only", "decision") == compare(records, "--only", "decision")


def test_what_is_not_records_is_a_wrong_call(records, compare):
    assert "line 1: not a record" in compare(["type,stream"], status=2)


def test_an_expected_rejection_passes_wherever_the_log_has_moved(tmp_path):
    (tmp_path / "saved").write_text(run("decode", "casino", stdin=b"6\n9\n", status=1).stdout)
    (tmp_path / "log").write_text("6\n9\n")
    assert (
        "All 3" in run("replay", "casino", tmp_path / "log", "--expect", tmp_path / "saved").stdout
    )


def test_times_are_compared_exactly(tmp_path):
    line = b'{"time": 1798880400.%d, "obs": 6}\n'
    (tmp_path / "saved").write_text(run("decode", "casino", stdin=line % 5).stdout)
    outcome = run("replay", "casino", "--expect", tmp_path / "saved", stdin=line % 6, status=1)
    assert "`time` differs" in outcome.stdout
