"""Typed access to the values in a model file, with errors that name the place."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NoReturn

import msgspec

from streamhmm.base.errors import ModelError
from streamhmm.base.numbers import number_in
from streamhmm.base.wording import brief, shown, suggestion


@dataclass(slots=True)
class Field:
    """A value, and the way to it from the top of the file."""

    value: Any
    parent: "Field | None" = None
    key: str | int = ""

    @property
    def place(self) -> str:
        if self.parent is None:
            return ""
        if isinstance(self.key, int):
            return f"{self.parent.place}, item {self.key + 1}"
        return f"{self.parent.place}.{shown(self.key)}".removeprefix(".")

    def fail(self, fault: str) -> NoReturn:
        raise ModelError(f"{self.place}: {fault}" if self.parent else fault)

    def table(self, known: Collection[str] | None = None) -> dict[str, Any]:
        """The value as a table, whose keys must be among those `known`."""
        if not isinstance(self.value, dict):
            self.fail(f"expected a table of keys and values, not {brief(self.value)}")
        if known is not None:
            for key in self.value:
                if key not in known:
                    self.fail(f"{brief(key)} is not known here; {suggestion(key, known)}")
        return self.value

    def __contains__(self, key: str) -> bool:
        return key in self.table()

    def __getitem__(self, key: str) -> "Field":
        if key not in self:
            self.fail(f"`{key}` is missing; add it")
        return Field(self.value[key], self, key)

    def array(self) -> list[Any]:
        if not isinstance(self.value, list) or not self.value:
            self.fail(f"expected a list with something in it, not {brief(self.value)}")
        return self.value

    def items(self) -> list["Field"]:
        return [Field(item, self, index) for index, item in enumerate(self.array())]

    def text(self) -> str:
        if not isinstance(self.value, str):
            self.fail(f"expected a name in quotes, not {brief(self.value)}")
        return self.value

    def number(self) -> float:
        """A number, which may be written as a fraction in quotes."""
        value = self.value
        try:
            if type(value) in (int, float):
                return float(value)
            if isinstance(value, str):
                top, slash, bottom = value.partition("/")
                numerator = number_in(top.strip())
                denominator = number_in(bottom.strip()) if slash else 1
                if numerator is not None and denominator:
                    return numerator / denominator
        except OverflowError:
            self.fail("the number is too large")
        self.fail(f'expected a number such as 0.25 or "1/4", not {brief(value)}')

    def numbers(self) -> list[float]:
        """One number, a list of them, or the values of a table."""
        if not isinstance(self.value, list | dict):
            return [self.number()]
        is_table = isinstance(self.value, dict)
        values = list(self.table().values()) if is_table else self.array()
        try:
            return msgspec.convert(values, list[float])
        except msgspec.ValidationError:
            fields = [self[key] for key in self.value] if is_table else self.items()
            return [field.number() for field in fields]

    def vector(self, length: int | None, each: str) -> list[float]:
        """One number or a list of them, `length` in all: one for `each`."""
        if isinstance(self.value, dict):
            self.fail("expected a number or a list of numbers, not a table")
        numbers = self.numbers()
        if length is not None and len(numbers) != length:
            self.fail(f"found {len(numbers)} numbers; give {length}, one for each {each}")
        return numbers


#: When it is written, an iterator of keys and values may stand for a table.
Document = dict[str, Any]
