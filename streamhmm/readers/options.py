"""What the user has said about the input, and the error for input that cannot be read at all."""

import re
from dataclasses import dataclass
from typing import Any

from streamhmm.base.errors import StreamHMMError
from streamhmm.engine import Fields

_ROLES = ("stream", "time", "seq", "label")


class InputError(StreamHMMError):
    """A whole file is unreadable or ambiguous. The message names the flag that settles it."""


def column_number(column: str) -> int | None:
    """The number, from 1, by which a column is given. None for a name."""
    return int(column) if re.fullmatch("[0-9]{1,9}", column) else None


@dataclass(frozen=True)
class ReadOptions:
    """A column is given by its name, by its number from 1, or as the path of a JSON field."""

    columns: tuple[str, ...] = ()
    stream_column: str | None = None
    time_column: str | None = None
    seq_column: str | None = None
    label_column: str | None = None
    missing: tuple[str, ...] = ()
    chars: bool = False
    encoding: str = "utf-8"
    format: str = "auto"
    header: bool | None = None
    decimal: str | None = None
    split_on_blank: bool = False

    @property
    def roles(self) -> dict[str, str]:
        """The columns given for everything but the observation."""
        given = {role: getattr(self, f"{role}_column") for role in _ROLES}
        return {role: column for role, column in given.items() if column is not None}

    @property
    def named(self) -> list[str]:
        """Every column given."""
        return [*self.columns, *self.roles.values()]

    @property
    def fields(self) -> Fields:
        paths = {role: path for role, path in self.roles.items() if role != "label"}
        return Fields(obs=tuple(self.columns), **paths)

    @property
    def for_engine(self) -> dict[str, Any]:
        """The fields of the engine's `Options` that the user has set here."""
        given = {"fields": self.fields, "missing": self.missing}
        return {name: value for name, value in given.items() if value not in (Fields(), ())}
