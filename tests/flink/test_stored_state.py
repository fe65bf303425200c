"""The operator goes on from the state that format 1 left in a checkpoint. No cluster is needed."""

import json
from unittest.mock import MagicMock

import pytest
from pyflink.datastream import TimeDomain

from streamhmm.engine import Options
from streamhmm.flink import decode
from tests.stored.pinned import assert_same, cases, model


class Job:
    """The functions that `decode` gives to Flink, run over `state`: {shard: {name: contents}}."""

    def __init__(self, state, lag):
        self.state, self.shard, self.types = state, None, {}
        stream = MagicMock()
        for method in ("flat_map", "name", "key_by", "process", "uid"):
            getattr(stream, method).return_value = stream
        decode(stream, model("casino"), Options(lag=lag))
        (self.uid,) = stream.uid.call_args.args
        self.route, self.operator = stream.flat_map.call_args[0][0], stream.process.call_args[0][0]
        self.route.open(self)
        self.operator.open(self)

    def get_state(self, descriptor):
        self.types[descriptor.name] = repr(descriptor.type_info)
        return State(self, descriptor.name)

    get_list_state = get_map_state = get_state

    def send(self, messages):
        """They wait in the state until a timer fires."""
        context = MagicMock()
        context.timer_service().current_processing_time.return_value = 0
        for message in messages:
            for shard, parcel in self.route.flat_map(tuple(message)):
                self.shard = shard
                assert not list(self.operator.process_element((shard, parcel), context))

    def fire(self, domain):
        """Every shard's timer. The one in event time is the end of the input."""
        context, lines = MagicMock(), []
        context.time_domain.return_value = domain
        for shard in sorted(map(int, self.state)):
            self.shard = context.get_current_key.return_value = shard
            lines += self.operator.on_timer(0, context)
        return [json.loads(line) for line in lines]


class State:
    """Flink's value, list and map state, for the job's current shard."""

    def __init__(self, job, name):
        self.job, self.name = job, name

    @property
    def shard(self):
        return self.job.state.setdefault(str(self.job.shard), {})

    def value(self):
        return self.shard.get(self.name)

    def update(self, value):
        self.shard[self.name] = value

    def clear(self):
        self.shard.pop(self.name, None)

    def add(self, item):
        self.update([*self.get(), item])

    def get(self, key=None):
        return self.shard.get(self.name, []) if key is None else (self.value() or {}).get(key)

    def keys(self):
        return list(self.value() or {})

    def put_all(self, pairs):
        self.update((self.value() or {}) | dict(pairs))


def restored(lag):
    return Job({shard: dict(held) for shard, held in cases("flink")["state"].items()}, lag)


def test_the_state_keeps_the_names_and_types_by_which_a_savepoint_finds_it():
    job = restored(5)
    assert job.uid == cases("flink")["uid"]
    assert cases("flink")["types"].items() <= job.types.items()


@pytest.mark.parametrize("lag", [5, 2], ids=["the-same-lag", "another-lag"])
def test_streams_and_waiting_input_go_on_as_they_did(lag):
    job = restored(lag)
    job.send(cases("flink")["later"])
    assert_same(job.fire(TimeDomain.EVENT_TIME), cases("flink")["expected"][str(lag)])
