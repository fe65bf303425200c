"""Counts rejected input, and stops a file that is wrong throughout."""

from collections.abc import Mapping
from typing import Any

from streamhmm.base.wording import place, printable
from streamhmm.engine import Batch
from streamhmm.jobs.listener import Listener
from streamhmm.readers import InputError, Reader

#: A file is wrong throughout if it has this many rejections, and they are nine in ten of its
#: observations, by its end or at any point after its first thousand.
_LEAST_TO_GIVE_UP = 100
_LEAST_SEEN = 1_000
_MOST_REPORTED = 100


class WrongThroughoutError(InputError):
    """Nearly all of a file is rejected, most likely for one reason."""


class Rejections:
    """The listener hears of the first ones, unless they stop their file."""

    def __init__(self, reader: Reader, listener: Listener) -> None:
        self.count = 0
        self._reader, self._listener = reader, listener
        self._unreported: list[dict[str, Any]] = []
        self._source: object = None
        self._first_in_source: dict[str, Any] = {}
        self._rejected_in_source = self._accepted = self._accepted_before_source = 0

    def add(self, file: str | None, line: int | None, input: str, reason: str) -> None:
        self._follow_source()
        rejection = {"file": file, "line": line, "input": input, "reason": reason}
        if not self._rejected_in_source:
            self._first_in_source = rejection
        if self.count < _MOST_REPORTED:
            self._unreported.append(rejection)
        self.count += 1
        self._rejected_in_source += 1

    def add_rows(self, rows: Batch, reasons: Mapping[int, str]) -> list[int]:
        """Adds the reader's own rejections and these, and returns the rows of both."""
        merged = {**reasons, **{row: each.reason for row, each in rows.rejected.items()}}
        for row in (positions := sorted(merged)):
            line = None if rows.lines is None else int(rows.lines[row])
            self.add(rows.file, line, rows.content(row), merged[row])
        return positions

    def check(self, accepted: int) -> None:
        """Call after each batch with the total so far. Stops a file that is wrong throughout."""
        self._follow_source()
        self._accepted = accepted
        source, rejected = self._reader.source, self._rejected_in_source
        seen = rejected + accepted - self._accepted_before_source
        hopeless = rejected >= max(_LEAST_TO_GIVE_UP, 0.9 * seen)
        stoppable = source is not None and not (source.live or source.verbatim)
        if source and stoppable and hopeless and (seen >= _LEAST_SEEN or source.exhausted):
            first = self._first_in_source
            raise WrongThroughoutError(
                printable(
                    f"{source.name}: stopped, because {rejected:,} of the first {seen:,} "
                    f"observations were rejected. The first, at {place(None, first['line'])}, "
                    f"was {first['input']!r}: {first['reason']}"
                )
            )
        self.report()

    def report(self) -> int:
        """Tells the listener of those held back, and returns the count."""
        for rejection in self._unreported:
            details = {key: value for key, value in rejection.items() if value is not None}
            self._listener.warning("rejected", **details)
        self._unreported.clear()
        return self.count

    def _follow_source(self) -> None:
        if self._reader.source is not self._source:
            self._source = self._reader.source
            self._rejected_in_source, self._accepted_before_source = 0, self._accepted
