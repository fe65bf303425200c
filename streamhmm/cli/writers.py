"""Records as JSON Lines, as CSV for spreadsheets, and as a table for people."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Protocol

from streamhmm.base.spreadsheets import csv_rows, csv_text
from streamhmm.base.wording import counted, place, printable

if TYPE_CHECKING:
    from streamhmm.engine import Record, Records
    from streamhmm.model import HMM

_STAMP = ("epoch", "t", "seq", "time")
_ALERT_DETAILS = (
    *("kind", "id", "since_time", "until", "until_time", "summary", "state", "peak_evidence"),
)
#: For each type of record that a file can hold.
CSV_COLUMNS = {
    "posterior": (*_STAMP, "obs", "posterior", "log_likelihood", "wild"),
    "decision": (*_STAMP, "state", "state_index", "certain", "revises", "confidence"),
    "alert": (*_STAMP, "since", "evidence", "reason", *_ALERT_DETAILS),
    "stretch": ("epoch", "t", "state", "state_index", "first", "last", "first_time", "last_time"),
    "acknowledgement": ("time", "id", "note"),
    "gap": ("epoch", "t", "missed"),
    "error": ("n", "file", "line", "seq", "input", "reason"),
}
#: These come last, so that the others keep their places whichever of them are there.
_LAST_COLUMNS = {*_ALERT_DETAILS, "wild"}
_MOST_STATES_SHOWN = 4


class _Layout(NamedTuple):
    """What a model needs columns for. An observation of one value has the one feature ""."""

    states: tuple[str, ...]
    features: tuple[str, ...]
    wild: bool


def _layout(model: HMM) -> _Layout:
    width, features = model.observed.width, model.observed.features
    names = (features or tuple(map(str, range(1, width + 1)))) if width > 1 else ("",)
    return _Layout(model.states, names, bool(model.range))


class Writer(Protocol):
    def write(self, records: Records) -> None:
        """Writes them so that whoever reads the output has them at once."""

    def close(self) -> None: ...


class _StreamWriter:
    def __init__(self, out: BinaryIO) -> None:
        self._out = out

    def _put(self, parts: Iterable[bytes | memoryview]) -> None:
        for part in parts:
            view = memoryview(part)
            while view:  # A pipe may take only part of a write that a signal interrupts.
                view = view[self._out.write(view) :]
        self._out.flush()

    def close(self) -> None:
        self._out.flush()


class JsonLinesWriter(_StreamWriter):
    def write(self, records: Records) -> None:
        self._put(records.jsonl_parts())


class CsvWriter(_StreamWriter):
    """One row a record, with the columns of all the `types` of record, and of all the models."""

    def __init__(
        self,
        out: BinaryIO,
        models: HMM | Sequence[HMM],
        types: Collection[str],
        kept: Sequence[str] = (),
    ) -> None:
        super().__init__(out)
        keys = [key for kind, keys in CSV_COLUMNS.items() if kind in types for key in keys]
        wanted = dict.fromkeys(["type", "stream", *keys])
        last = _LAST_COLUMNS - ({"state"} if "decision" in types else set())
        self._wanted = list(dict.fromkeys([*sorted(wanted, key=last.__contains__), *kept]))
        #: The names of each stream's features, where the models differ in them.
        self._own_features: dict[str, tuple[str, ...]] = {}
        self._lay_out(list(map(_layout, models if isinstance(models, Sequence) else [models])))

    def _lay_out(self, layouts: list[_Layout]) -> None:
        from streamhmm.cli.quick_csv import QuickRows

        self._layouts = list(dict.fromkeys(layouts))
        states, features, wild = zip(*self._layouts, strict=True)
        self._states = list(dict.fromkeys(chain.from_iterable(states)))
        self._features = list(dict.fromkeys(chain.from_iterable(features)))
        self._features_differ = len(set(features)) > 1
        self._keys = [key for key in self._wanted if key != "wild" or any(wild)]
        spread = {"posterior": [f"posterior.{state}" for state in self._states]}
        spread["obs"] = [f"obs.{name}" if name else "obs" for name in self._features]
        self._header = [name for key in self._keys for name in spread.get(key, [key])]
        self._quick = QuickRows(self._keys, len(self._features), self._states)

    def write(self, records: Records) -> None:
        from streamhmm.engine.merging import parts_of

        for part in parts_of(records) if "posterior" in self._keys else ():
            # A recording may change its models, and then a new header begins.
            if (layout := _layout(part.renderer.model)) not in self._layouts:
                several = part is not records or len(self._layouts) > 1
                self._lay_out([*self._layouts, layout] if several else [layout])
            for block in part.blocks if self._features_differ else ():
                self._own_features |= dict.fromkeys(block.streams, layout.features)
        self._put_header()
        if self._features_differ:
            self._put(["".join(self._rows(records.dicts())).encode()])
        else:
            self._put(self._quick.parts(records.jsonl_parts(), self._rows))

    def _rows(self, dicts: list[Record]) -> list[str]:
        columns = []
        for key in self._keys:
            column = [record.get(key) for record in dicts]
            if key == "posterior":
                columns += [[cell and cell.get(state) for cell in column] for state in self._states]
            elif key == "obs" and self._features_differ:
                named = list(map(self._by_feature, dicts))
                columns += [[cells.get(name) for cells in named] for name in self._features]
            elif key == "obs" and (width := len(self._features)) > 1:
                columns += [[cell and cell[at] for cell in column] for at in range(width)]
            else:
                columns.append(column)
        return csv_rows(columns)

    def _by_feature(self, record: Record) -> dict[str, Any]:
        if (seen := record.get("obs")) is None:
            return {}
        names = self._own_features.get(record["stream"], self._layouts[-1].features)
        return dict(zip(names, seen if len(names) > 1 else [seen], strict=True))

    def _put_header(self) -> None:
        self._put([csv_text([[name] for name in self._header])])
        self._header = []

    close = _put_header


class TableWriter(_StreamWriter):
    """Aligned lines. A column widens when it must, since later records are not known yet."""

    def __init__(self, out: BinaryIO, kept: Sequence[str] = ()) -> None:
        super().__init__(out)
        self._kept = kept
        self._widths = {"stream": 7, "t": 6}
        self._headed = False

    def write(self, records: Records) -> None:
        rows = [_table_row(record, self._kept) for record in records.dicts()]
        if any(row["time"] for row in rows) and "time" not in self._widths:
            self._widths["time"], self._headed = 4, False
        for name, width in self._widths.items():
            self._widths[name] = max([width, *(len(row[name]) for row in rows)])
        if rows and not self._headed:
            rows.insert(0, {name: name for name in rows[0]})
            self._headed = True
        self._put(["".join(map(self._line, rows)).encode()])

    def _line(self, row: dict[str, str]) -> str:
        cells = [
            row[name].rjust(width) if name == "t" else row[name].ljust(width)
            for name, width in self._widths.items()
        ]
        return f"{'  '.join(cells)}  {row['record']:<9}  {row['detail']}\n"


def _table_row(record: Record, kept: Sequence[str]) -> dict[str, str]:
    fields = "".join(f"  {name} {printable(record[name])}" for name in kept if name in record)
    t = str(record.get("t", ""))
    return {
        "stream": printable(record["stream"]),
        "t": f"{record['epoch']}:{t}" if record.get("epoch") else t,
        "time": printable(record.get("time", record.get("last_time", ""))),
        "record": record["type"],
        "detail": printable(_detail(record) + fields),
    }


def _moment(record: Record, key: str) -> str:
    return printable(record.get(f"{key}_time", f"t = {record[key]}"))


def _detail(record: Record) -> str:
    match record["type"]:
        case "posterior":
            shown = list(record["posterior"].items())
            if len(shown) > _MOST_STATES_SHOWN:
                shown = sorted(shown, key=lambda item: -item[1])[:_MOST_STATES_SHOWN]
            seen = "missing" if record["obs"] is None else printable(record["obs"])
            states = "  ".join(f"{state} {probability:.3f}" for state, probability in shown)
            wild = record.get("wild")
            note = f" ({', '.join(map(str, wild))})" if isinstance(wild, list) else ""
            return f"{seen:<7}  {states}" + (f"  wild{note}" if wild else "")
        case "decision":
            notes = [flag for flag in ("certain", "revises") if record.get(flag)]
            if "confidence" in record:
                notes.append(f"confidence {record['confidence']:.3f}")
            return str(record["state"]) + (f" ({', '.join(notes)})" if notes else "")
        case "gap":
            return f"{record['missed']:,} missed"
        case "error":
            return f"{place(record.get('file'), record.get('line'))}: {record['reason']}"
        case "alert" | "alert_end":
            kind = f"{record['kind']}: " if record.get("kind", "departure") != "departure" else ""
            span = f"since {_moment(record, 'since')}"
            span += f", until {_moment(record, 'until')}" if "until" in record else ""
            name = f"; id {record['id']}" if "id" in record else ""
            summary = f": {record['summary']}" if record.get("summary") else ""
            return f"{kind}{record['reason']} ({span}{name}){summary}"
        case "stretch":
            length = counted(record["last"] - record["first"] + 1, "step")
            return f"{record['state']} for {length}, from {_moment(record, 'first')}"
    shown_elsewhere = ("type", "stream", *_STAMP)
    return "  ".join(f"{key} {record[key]}" for key in record if key not in shown_elsewhere)
