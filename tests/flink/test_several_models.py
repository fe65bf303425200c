"""Routes, ticks and changes on Flink's shards, and what the operator stamps its records with."""

import time

import pytest
from pyflink.common import Types
from pyflink.datastream import ProcessFunction

from streamhmm.engine import Options
from streamhmm.engine.configuration import Configuration
from streamhmm.engine.events import Message, Resumed
from streamhmm.engine.fleet import Fleet
from streamhmm.flink import decode, environment
from streamhmm.flink.shards import ShardSorter
from streamhmm.recording.replay import Payloads, apply
from tests.support.fleets import CASINO, LEVEL, MODELS, ROUTES, START, TIMED, WAITING, traffic
from tests.support.flink import by_stream
from tests.support.flink_state import Job


@pytest.mark.parametrize("configuration", [ROUTES, TIMED, Configuration.of(CASINO, WAITING)])
def test_shards_give_each_stream_what_one_fleet_gives(configuration):
    events = [configuration.change(0), *traffic(3, routes=("one", "one", "two"))]
    events.insert(100, Resumed(START + 100, 40))
    events.insert(200, configuration.with_models(lambda m: LEVEL if m is CASINO else m).change(200))
    items = [Payloads([event]) if isinstance(event, Message) else event for event in events]
    fleet, sorter = Fleet(configuration), ShardSorter(configuration)
    job, expected, got = Job({}, CASINO, Options()), [], []
    for number, item in enumerate(items, 1):
        for records in apply(fleet, item):
            expected += records.jsonl().decode().splitlines()
        sorter.add(item)
        if number % 20 == 0 or number == len(items):
            got += job.take(sorter.parcels())
    assert by_stream(got) == by_stream(expected)


def test_records_have_their_stream_as_key_and_the_present_as_time(tmp_path, monkeypatch):
    class Stamps(ProcessFunction):
        def process_element(self, row, context):
            yield f"{row.stream} {context.timestamp()} {row.record}"

    monkeypatch.setenv("FLINK_LOG_DIR", str(tmp_path))
    env, began = environment(parallelism=1), int(time.time() * 1000)
    messages = env.from_collection([("a", "6"), ("b", "6")] * 2)
    records = decode(messages, MODELS, Options(only=("decision",)), keyed=True)
    with records.process(Stamps(), Types.STRING()).execute_and_collect() as results:
        rows = sorted(line.split(" ", 2) for line in results)
    assert [stream for stream, _, _ in rows] == list("aabb")
    assert all(began <= int(stamp) <= time.time() * 1000 for _, stamp, _ in rows)
    assert all('"state":"high"' in record for _, _, record in rows[2:])
