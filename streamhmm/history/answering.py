"""A process that answers questions about a history, so that no query ever holds up decoding.

It reads one `Question` a line, as JSON. For each it writes an `Answer` as a line, and then the
body. It ends with its input, and so with the daemon, however that dies.
"""

import contextlib
import inspect
import sqlite3
import sys
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from streamhmm.history.paging import Item
from streamhmm.history.queries import History, QueryError
from streamhmm.history.spreadsheet import Bookmark, csv_piece

#: Python cannot call an argument `from`.
_IN_ADDRESSES = {"start": "from", "end": "to"}


class Question(msgspec.Struct):
    name: str
    #: As in an address.
    arguments: dict[str, str]
    as_csv: bool = False
    bookmark: Bookmark | None = None


class Answer(msgspec.Struct):
    #: As in HTTP.
    status: int
    size: int
    bookmark: Bookmark | None = None


def answer(history: History, question: Question) -> tuple[bytes, Bookmark | None]:
    arguments = _typed(question)
    if question.as_csv:
        return csv_piece(history, question.name, arguments, question.bookmark)
    return msgspec.json.encode(getattr(history, question.name)(**arguments)), None


@cache
def _parameters(name: str) -> dict[str, inspect.Parameter]:
    _, *parameters = inspect.signature(getattr(History, name)).parameters.values()
    return {_IN_ADDRESSES.get(each.name, each.name): each for each in parameters}


def _typed(question: Question) -> Item:
    """An empty argument is one that was not given, as a form sends it."""
    parameters, typed = _parameters(question.name), dict[str, Any]()
    for name, text in question.arguments.items():
        if name not in parameters:
            takes = ", ".join(parameters) or "none"
            raise QueryError(f"{name!r} is not an argument of {question.name}, which takes {takes}")
        if text:
            try:
                value = msgspec.convert(text, parameters[name].annotation, strict=False)
            except msgspec.ValidationError:
                flag = "bool" in str(parameters[name].annotation)
                wanted = "true or false" if flag else "a whole number"
                raise QueryError(f"{name} must be {wanted}") from None
            typed[parameters[name].name] = value
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and parameter.name not in typed:
            raise QueryError(f"{question.name} needs the argument {name}")
    return typed


def _serve(path: Path) -> None:
    with History(path) as history, contextlib.suppress(BrokenPipeError):
        for line in sys.stdin.buffer:
            status, bookmark = 200, None
            try:
                body, bookmark = answer(history, msgspec.json.decode(line, type=Question))
            except QueryError as error:
                status, body = 400, f"{error}\n".encode()
            except sqlite3.Error as error:
                status, body = 503, f"the history cannot be read: {error}\n".encode()
            head = msgspec.json.encode(Answer(status, len(body), bookmark))
            sys.stdout.buffer.write(b"%s\n%s" % (head, body))
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
