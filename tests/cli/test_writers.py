import io
from types import SimpleNamespace

from streamhmm.cli.writers import CSV_COLUMNS, TableWriter
from streamhmm.engine.record_types import RECORD_TYPES


def test_each_type_of_record_has_its_columns():
    assert {*CSV_COLUMNS, "state"} == set(RECORD_TYPES)


def test_a_table_shows_a_new_type_of_record_by_its_fields():
    out, record = io.BytesIO(), {"type": "run", "stream": "a", "t": 3, "first": 1}
    TableWriter(out).write(SimpleNamespace(dicts=lambda: [record]))
    assert out.getvalue().decode().splitlines()[1].split() == ["a", "3", "run", "first", "1"]
