"""Payloads as devices send them, and payloads that no one should."""

import random

import numpy as np
import pytest

from streamhmm import HMM, Gaussian, Multinomial, Poisson, Scores, load
from streamhmm.engine import (
    MAX_DEPTH,
    MAX_PAYLOAD_BYTES,
    Batch,
    Engine,
    Fields,
    Options,
    Parser,
)
from streamhmm.engine.events import Message
from tests.support.engine import decode, model_m, parse, payload, pick, send

CASINO = load("casino")
EVEN = [0.5, 0.5], [[0.5, 0.5], [0.5, 0.5]]
LEVEL = HMM(*EVEN, Gaussian([0, 1], [1, 1]))
CLIMATE = HMM(*EVEN, Gaussian([[20, 40], [25, 60]], np.ones((2, 2)), features=["temp", "hum"]))


def observed(model, messages, **options):
    records = decode(model, messages, **options)
    assert pick(records, "error", "reason") == []
    return pick(records, "posterior", "obs")


@pytest.mark.parametrize(
    "six",
    [b"6", b" 6\r\n", b'"6"', b"6.0", b"06", b"\xef\xbb\xbf6", b'\xef\xbb\xbf{"obs": 6}', b"[6]",
     b'{"obs": " 6 ", "battery": {"volts": NaN}}', b'[{"obs": 6, "stream": null}]'],
)  # fmt: skip
def test_every_spelling_of_a_six_gives_the_same_records(six):
    assert decode(CASINO, [six]) == decode(CASINO, [6])


@pytest.mark.parametrize(
    "missing", [b"null", b"NA", b"NaN", b'""', b'{"obs":null}', b'{"obs":NaN}']
)
def test_missing_observations(missing):
    for model in CASINO, LEVEL:
        assert observed(model, [missing]) == [None]


def test_a_list_is_a_batch_unless_it_is_a_vector():
    assert observed(LEVEL, [[1.5, 2.5], [{"obs": 3}, 4]]) == [1.5, 2.5, 3, 4]
    assert observed(CLIMATE, [[1, 2], [[3, 4], [5, None]]]) == [[1, 2], [3, 4], [5, None]]


def test_vectors_by_feature_name_and_as_bare_text():
    sent = [{"hum": 2, "temp": 1}, {"obs": {"temp": 1, "hum": 2}}, b"1,2", b"1 2", {"temp": 1}]
    assert observed(CLIMATE, sent) == [[1, 2]] * 4 + [[1, None]]
    (error,) = decode(CLIMATE, [{"temperature": 1}])
    assert "(temp, hum); its fields are: temperature" in error["reason"]
    assert decode(LEVEL, [b"3,5"])[0]["type"] == "error"


def test_nested_fields_are_mapped():
    fields = Fields(("sensor.value",), "device.id", "meta.times.1", "meta.n", "boot")
    message = {"sensor": {"value": 6}, "device": {"id": 7}, "meta": {"times": [1, 2], "n": 3}}
    sent = [message, {"sensor.value": 5, "obs": 1}, 4, {"sensor": 3}]
    records = decode(CASINO, sent, fields=fields)
    assert pick(records, "posterior", "stream", "obs", "time", "seq") == [
        ("7", 6, 2, 3),
        ("default", 5, None, None),
        ("default", 4, None, None),
    ]
    assert 'no field "sensor.value"; its fields are: sensor' in pick(records, "error", "reason")[0]
    vector = Fields(obs=("a.t", "b"))
    assert observed(CLIMATE, [{"a": {"t": 1}, "b": 2}, {"b": 3}], fields=vector) == [
        [1, 2],
        [None, 3],
    ]


def test_labels_are_parsed_for_training():
    batch = Parser(label="true.state").payloads([b'{"obs": 1, "true": {"state": "x"}}', b"2"])
    assert (batch.values, batch.labels) == ([1, 2], ["x", None])


def test_the_topic_s_stream_overrides_the_payload_s():
    sent = [b'{"obs": 6, "stream": "other"}', b'[{"obs": 6, "stream": "own"}, 6]', b"6"]
    records = parse(Engine(CASINO).feed_payloads(sent, ["topic", None, None], lines=range(3)))
    assert pick(records, "posterior", "stream") == ["topic", "own", "default", "default"]


def test_a_sensor_s_own_codes_are_missing():
    codes = ("-999", "err")
    sent = [-999, b"-999.0", " -999 ", b"err", -998]
    assert observed(LEVEL, sent, missing=codes) == [None] * 4 + [-998]
    assert observed(CLIMATE, [[-999, 2]], missing=codes) == [[None, 2]]
    records = parse(Engine(CASINO, Options(missing=codes)).feed(Batch(np.array([6, -999]))))
    assert pick(records, "posterior", "obs") == [6, None]


def nested(depth):
    return b'{"obs":6,"x":"]]\\"]\\\\","y":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (b"", "empty"),
        (b"\xff\xfe6", "not UTF-8"),
        (b'{"obs": 6', "not valid JSON"),
        (b"{}", 'no field "obs"'),
        (b'"\\ud800"', "not one of the model's symbols"),
        (b'{"\\ud800": 1}', 'no field "obs"'),
        (b'{"obs": 6, "stream": "\\ud800"}', "valid Unicode"),
        (b'{"obs": 6, "run": "\\udfff"}', "valid Unicode"),
        (b'{"obs": 6, "time": "\\ud800"}', "time must be"),
        (b'{"obs": 6, "time": {"s": 1}}', "time must be"),
        (payload({"obs": 6, "time": "x" * 63}), "at most 64 bytes"),
        (payload({"obs": 6, "stream": "x" * 257}), "at most 256 characters"),
        (payload({"obs": 6, "stream": ["x"], "seq": 5}), "must be text"),
        (payload({"obs": 6, "stream": True}), "must be text"),
        (b"9" * 5000, "not one of the model's symbols"),
        (b'{"obs": ' + b"9" * 5000 + b"}", "not valid JSON"),
        (nested(MAX_DEPTH + 1), "more than 32 levels"),
        (b"[" * 500_000, "more than 32 levels"),
        (b"6" + b" " * MAX_PAYLOAD_BYTES, "longer than 1,048,576 bytes"),
        (payload([6] * 100_001), "more than 100,000 observations"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_payload_is_one_short_error_among_good_ones(bad, reason):
    before, error, after = send(Engine(CASINO), 6, bad, 6)
    assert (before["t"], error["type"], after["t"]) == (0, "error", 1)
    assert reason in error["reason"]
    assert len(error["input"]) <= 203
    assert len(error["reason"]) <= 1003


def test_input_at_each_limit_is_accepted():
    sent = [nested(MAX_DEPTH), {"obs": 6, "stream": "é" * 256, "time": "x" * 62, "z": "[" * 99}]
    assert observed(CASINO, [*sent, b"6" + b" " * (MAX_PAYLOAD_BYTES - 1)]) == [6, 6, 6]
    (records,) = Engine(CASINO).feed_payloads([payload([6] * 100_000)])
    assert records.observations == 100_000


PIECES = [
    *rb'{ } [ ] , : " \ \" \u0000 \ud800 null true NaN -Infinity 1e999 1e-999'.split(),
    *b"1e308 -0 6 1.5".split(),
    *rb'"obs": "seq": "time": "run": "stream": "temp": "a" "" [1,2] [[]] {}'.split(),
    b"18446744073709551616",
    *[b"9" * 400, b"\xff", b"\x00", b"\n", b" ", "٣²".encode()],
]  # fmt: skip
VALUES = [*PIECES[9:21], *PIECES[27:34], b'"\\ud800"', '"٣²"'.encode(), b'[1e308,"x"]', b"[null,1]"]


def garbage(rng):
    if rng.random() < 0.4:
        return b"".join(rng.choices(PIECES, k=rng.randint(0, 6)))
    keys = rng.sample(PIECES[21:27], rng.randint(1, 4))
    text = b"{%s}" % b",".join(key + rng.choice(VALUES) for key in keys)
    return text if rng.random() < 0.8 else b"[%s,%s]" % (text, garbage(rng))


@pytest.mark.parametrize(
    "model",
    [
        CASINO,
        model_m("abc"),
        LEVEL,
        CLIMATE,
        HMM(*EVEN, Poisson([1, 5])),
        HMM(*EVEN, Multinomial([[0.5, 0.5], [0.1, 0.9]])),
        HMM(*EVEN, Scores(2)),
    ],
    ids=lambda model: model.emission.kind,
)
def test_garbage_gives_the_same_strict_records_together_and_alone(model):
    rng = random.Random(0)
    sent = [garbage(rng) for _ in range(3000)]
    options = Options(lag=2, missing=("1.5",))
    together, alone = Engine(model, options), Engine(model, options)
    records = send(together, *sent)
    assert records == [record for each in sent for record in send(alone, each)]
    assert {"posterior", "decision", "error"} <= {each["type"] for each in records}
    for each in sent[:500]:
        if stream := together.parser.stream(Message(0.0, None, each)):
            assert send(Engine(model), each)[0]["stream"] == stream
    for name in together.streams:
        assert together.streams.export(name) == alone.streams.export(name)
