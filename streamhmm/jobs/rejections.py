"""Counts rejected and dropped input, and stops a file that is wrong throughout."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from streamhmm.base.wording import counted, place, printable
from streamhmm.engine import Batch
from streamhmm.engine.counts import NO_COUNTER, dropped
from streamhmm.jobs.listener import Listener
from streamhmm.readers import InputError, Reader

#: A file is wrong throughout if it has this many rejections, and they are nine in ten of its
#: observations, by its end or at any point after its first thousand.
_LEAST_TO_GIVE_UP = 100
_LEAST_SEEN = 1_000
_MOST_REPORTED = 100


class WrongThroughoutError(InputError):
    """Nearly all of a file is rejected, most likely for one reason."""


def place_of(rows: Batch, row: int) -> tuple[str | None, int | None]:
    """The file and the line, where they are known."""
    found = rows.place(row)
    return found.get("file"), found.get("line")


class Rejections:
    """The listener hears of the first ones if they are `listed`, unless they stop their file."""

    def __init__(self, reader: Reader, listener: Listener, listed: bool = True) -> None:
        self.count, self._most_listed = 0, _MOST_REPORTED * listed
        #: Whoever takes the input adds to these: its observations, and the engine's counts.
        self.accepted = 0
        self.counts: Counter[str] = Counter()
        #: Why the latest message that was passed over held no reading.
        self.passed_over: str | None = None
        self._reader, self._listener = reader, listener
        self._unreported: list[dict[str, Any]] = []
        self._source: object = None
        self._first_in_source: dict[str, Any] = {}
        self._rejected_in_source = self._accepted_at_check = self._accepted_before_source = 0

    def add(self, file: str | None, line: int | None, input: str, reason: str) -> None:
        self._follow_source()
        if reason.startswith(NO_COUNTER) and (column := self._reader.seq_column) is not None:
            raise WrongThroughoutError(
                printable(
                    f"{place(file, line)}: the column {column!r} is not a counter of messages. If "
                    "it names each row's sequence, give it as --stream-column; otherwise rename "
                    "it, or leave out --seq-column"
                )
            )
        rejection = {"file": file, "line": line, "input": input, "reason": reason}
        if not self._rejected_in_source:
            self._first_in_source = rejection
        if self.count < self._most_listed:
            self._unreported.append(rejection)
        self.count += 1
        self._rejected_in_source += 1

    def add_rows(self, rows: Batch, reasons: Mapping[int, str]) -> list[int]:
        """Adds the reader's own rejections and these, and returns the rows of both."""
        merged = {**reasons, **{row: each.reason for row, each in rows.rejected.items()}}
        for row in (positions := sorted(merged)):
            self.add(*place_of(rows, row), rows.content(row), merged[row])
        return positions

    def check(self) -> None:
        """Call after each batch. Stops a file that is wrong throughout."""
        self._follow_source()
        self._accepted_at_check = self.accepted
        source, rejected = self._reader.source, self._rejected_in_source
        seen = rejected + self.accepted - self._accepted_before_source
        hopeless = rejected >= max(_LEAST_TO_GIVE_UP, 0.9 * seen)
        stoppable = source is not None and not (source.live or source.verbatim)
        if source and stoppable and hopeless and (seen >= _LEAST_SEEN or source.exhausted):
            first = self._first_in_source
            name = first["file"] or source.name
            raise WrongThroughoutError(
                printable(
                    f"{name}: stopped, because {rejected:,} of the first {seen:,} "
                    f"observations were rejected. The first, at {place(None, first['line'])}, "
                    f"was {first['input']!r}: {first['reason']}"
                )
            )
        self._tell_rejections()

    def require_readings(self) -> None:
        """Call at the end. Raises if there was input, and all of it was passed over."""
        passed_over = self.counts["no_reading"] + self.counts["other_features"]
        recorded = self._reader.source is not None and self._reader.source.verbatim
        if passed_over and not (self.accepted or self.counts["readings"] > self.count or recorded):
            self._tell_rejections()
            raise InputError(
                f"none of the {passed_over:,} messages holds a field or feature that is read: "
                "say where the observation is with --column"
                + (f" ({self.passed_over})" if self.passed_over else "")
            )

    def report(self) -> int:
        """Call at the end. Tells the listener what was dropped, and returns the rejections."""
        self._tell_rejections()
        for reason, count in dropped(self.counts).items():
            self._listener.warning(f"{counted(count, 'message')} {reason}", dropped=count)
        return self.count

    def _tell_rejections(self) -> None:
        for rejection in self._unreported:
            details = {key: value for key, value in rejection.items() if value is not None}
            self._listener.warning("rejected", **details)
        self._unreported.clear()

    def _follow_source(self) -> None:
        if self._reader.source is not self._source:
            self._source = self._reader.source
            self._rejected_in_source, self._accepted_before_source = 0, self._accepted_at_check
