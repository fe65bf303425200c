"""Topics that name streams and features, live and in a capture."""

import pytest

from streamhmm import load
from tests.support.cli import run
from tests.support.daemon import distinct, finish

OUTPUT = ("streamhmm/out/#", "streamhmm/response/#")
MODEL = """
emission = "gaussian"
features = ["light", "co2"]

[states.empty]
start = 0.5
to = { empty = 0.9, used = 0.1 }
emit = { mean = [0, 400], variance = [10000, 10000] }

[states.used]
start = 0.5
to = { empty = 0.1, used = 0.9 }
emit = { mean = [300, 700], variance = [10000, 10000] }
"""


@pytest.fixture
def decode_both_ways(broker, serve, tmp_path):
    """Gives the daemon's records for (topic, payload) pairs, having checked a capture's too."""

    def decode(model, filters, messages):
        flags = [word for each in filters for word in ("--topic", each)]
        client = broker.client(*OUTPUT)
        serve(broker, *flags, model=model)
        for topic, payload in messages:
            client.publish(topic, payload)
        live = finish(client)
        (tmp_path / "capture").write_text("".join(f"{t} {text}\n" for t, text in messages))
        assert distinct(run("replay", model, tmp_path / "capture", *flags).records()) == live
        return live

    return decode


def test_features_on_topics_of_their_own_are_joined(decode_both_ways, tmp_path):
    model = tmp_path / "office.toml"
    model.write_text(MODEL)
    readings = [("light", 120), ("co2", 600), ("battery", 90), ("light", 210)]
    messages = [(f"node/office/sensor/{name}/state", str(value)) for name, value in readings]
    records = decode_both_ways(model, ["node/{stream}/sensor/{feature}/state"], messages)
    posteriors = [record for record in records if record["type"] == "posterior"]
    assert {record["stream"] for record in records} == {"office"}
    expected = load(model).filter([[120, None], [120, 600], [210, 600]])
    assert [r["posterior"]["used"] for r in posteriors] == pytest.approx(expected[:, 1].tolist())


def test_each_of_several_literal_filters_is_a_stream_unless_the_payload_names_one(decode_both_ways):
    messages = [
        ("hall/east", "1"),
        ("hall/west", "2"),
        ("hall/west", '{"stream": "own", "obs": 3}'),
    ]
    records = decode_both_ways("casino", ["hall/east", "hall/west"], messages)
    decided = [record["stream"] for record in records if record["type"] == "decision"]
    assert decided == ["hall/east", "hall/west", "own"]
