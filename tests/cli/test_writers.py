import io
import json
import random
from types import SimpleNamespace

import pytest

from streamhmm import HMM, Gaussian
from streamhmm.cli.writers import CSV_COLUMNS, CsvWriter, TableWriter
from streamhmm.engine import Engine, Options
from streamhmm.engine.record_types import RECORD_TYPES
from tests.support.learning import STICKY


def test_each_type_of_record_has_its_columns():
    assert {*CSV_COLUMNS, "state"} == set(RECORD_TYPES)


def test_a_table_shows_a_new_type_of_record_by_its_fields():
    out, record = io.BytesIO(), {"type": "run", "stream": "a", "t": 3, "first": 1}
    TableWriter(out).write(SimpleNamespace(dicts=lambda: [record]))
    assert out.getvalue().decode().splitlines()[1].split() == ["a", "3", "run", "first", "1"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("width", [1, 3])
def test_copied_rows_equal_those_of_the_csv_module(seed, width):
    rng = random.Random(seed)
    texts = [
        "a",
        "n",
        "é",
        "温度",
        "1",
        "-1",
        "=A1",
        " x",
        "\uff1d",
        "\xa0+1",
        "a,b",
        'a"}',
        "a\\",
        "a\nb",
        "a]",
    ]
    states = [["a", "b"], ["type", "é"], ["=1", "obs"], ['a"', "a,"]][seed]
    model = HMM([0.5, 0.5], STICKY, Gaussian([[0] * width, [5] * width], 1), states)
    messages = [
        {
            "stream": rng.choice(texts),
            "time": rng.choice([*texts, None, 1.5, 7]),
            "obs": rng.choice(
                [
                    None,
                    "x",
                    *([rng.choice([None, -1.5, 4.0]) for _ in range(width)] for _ in range(6)),
                ]
            ),
        }
        for _ in range(300)
    ]
    engine = Engine(model, Options(lag=2, confidence=True))
    writer = CsvWriter(out := io.BytesIO(), model, RECORD_TYPES)
    expected = []
    for records in engine.feed_payloads([json.dumps(each).encode() for each in messages]):
        writer.write(records)
        expected += writer._rows(records.dicts())
    assert len(expected) > 400
    assert out.getvalue().decode().partition("\r\n")[2] == "".join(expected)
