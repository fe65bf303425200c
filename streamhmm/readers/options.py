"""What the user has said about the input, and the error for input that cannot be read at all."""

import re
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from streamhmm.base.errors import StreamHMMError
from streamhmm.engine import Fields

_ROLES = ("stream", "time", "seq", "feature", "label")


class InputError(StreamHMMError):
    """A whole file is unreadable or ambiguous. The message names the flag that settles it."""


def column_number(column: str) -> int | None:
    """The number, from 1, by which a column is given. None for a name."""
    return int(column) if re.fullmatch("[0-9]{1,9}", column) else None


@dataclass(frozen=True)
class ReadOptions:
    """A column is given by its name, by its number from 1, or as the path of a JSON field.

    One of `columns` that is written `name=column` holds the feature of that name.
    """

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
    feature_column: str | None = None
    time_format: str | None = None
    timezone: str | None = None
    sheet: str | None = None
    keep_field: tuple[str, ...] = ()
    #: Whether a model goes by time, so that a column named `time` needs no flag.
    timed: bool = False
    #: For each of `columns` the name that it was given, or "". Empty if none was.
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.names and any("=" in column for column in self.columns):
            pairs = (
                column.split("=", 1) if "=" in column else ("", column) for column in self.columns
            )
            names, columns = zip(*pairs, strict=True)
            object.__setattr__(self, "names", names)
            object.__setattr__(self, "columns", columns)

    @property
    def features(self) -> tuple[str, ...]:
        """What a model that is trained on these columns calls them."""
        return tuple(name or column for name, column in zip_longest(self.names, self.columns))

    @property
    def roles(self) -> dict[str, str]:
        """The columns given for everything but the observation."""
        given = {role: getattr(self, f"{role}_column") for role in _ROLES}
        return {role: column for role, column in given.items() if column is not None}

    @property
    def named(self) -> list[str]:
        """Every column given."""
        return [*self.columns, *self.roles.values(), *self.keep_field]

    @property
    def fields(self) -> Fields:
        paths: dict[str, Any] = {role: path for role, path in self.roles.items() if role != "label"}
        paths["keep"] = tuple(dict.fromkeys(self.keep_field))
        return Fields(
            tuple(self.columns), names=self.names, stream_given="stream" in paths, **paths
        )

    @property
    def for_engine(self) -> dict[str, Any]:
        """The fields of the engine's `Options` that the user has set here."""
        given = {
            name: getattr(self, name) for name in ("fields", "missing", "time_format", "timezone")
        }
        return {name: value for name, value in given.items() if value and value != Fields()}
