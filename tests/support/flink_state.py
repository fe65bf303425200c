"""Flink's operator without a cluster, over state in plain dictionaries."""

import json
from unittest.mock import MagicMock

from streamhmm.flink import decode


class Job:
    """The functions that `decode` gives to Flink, run over `state`: {shard: {name: contents}}."""

    def __init__(self, state, model, options):
        self.state, self.shard, self.types = state, None, {}
        stream = MagicMock()
        for method in ("flat_map", "name", "key_by", "process", "uid"):
            getattr(stream, method).return_value = stream
        decode(stream, model, options)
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

    def take(self, parcels):
        """Input that was sorted already, decoded at once."""
        self.operator.wait_ms, lines = 0, []
        for parcel in parcels:
            self.shard = parcel[0]
            lines += self.operator.process_element(parcel, MagicMock())
        return lines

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
