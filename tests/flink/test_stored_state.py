"""The operator goes on from the state that format 1 left in a checkpoint. No cluster is needed."""

import zlib

import pytest
from pyflink.datastream import TimeDomain

from streamhmm.engine import Options
from tests.stored.pinned import assert_same, cases, model
from tests.stored.released_rivals import use_released_rivals
from tests.support.flink_state import Job


@pytest.fixture(autouse=True)
def released_rivals(monkeypatch):
    use_released_rivals(monkeypatch.setattr)


def restored(lag):
    return Job(
        {shard: dict(held) for shard, held in cases("flink")["state"].items()},
        model("casino"),
        Options(lag=lag),
    )


def test_the_state_keeps_the_names_and_types_by_which_a_savepoint_finds_it():
    job = restored(5)
    assert job.uid == cases("flink")["uid"]
    assert cases("flink")["types"].items() <= job.types.items()


@pytest.mark.parametrize("lag", [5, 2], ids=["the-same-lag", "another-lag"])
def test_streams_and_waiting_input_go_on_as_they_did(lag):
    job = restored(lag)
    job.send(cases("flink")["later"])
    assert_same(job.fire(TimeDomain.EVENT_TIME), cases("flink")["expected"][str(lag)])


def test_a_name_with_padding_stays_in_the_shard_where_format_1_kept_it():
    job = Job({}, model("casino"), Options())
    job.send([("table 7 ", "6")])
    assert list(job.state) == [str(zlib.crc32(b"table 7 ") % 128)]
    assert {each["stream"] for each in job.fire(TimeDomain.EVENT_TIME)} == {"table 7 "}
