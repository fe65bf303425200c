"""A model file's bytes to and from plain tables and lists."""

import json
import os
import re
import secrets
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import rtoml

from streamhmm.base.errors import ModelError
from streamhmm.base.fields import Document
from streamhmm.base.wording import brief

#: A file is written in the oldest format that can hold it.
FORMAT, NEWEST_FORMAT = 1, 2
MAX_FILE_BYTES = 256 << 20

_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_TOO_LARGE = f"it is larger than a model file's limit of {MAX_FILE_BYTES >> 20} MiB"


def syntax_of(path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix not in (".toml", ".json"):
        raise ModelError("a model file's name must end in .toml or .json")
    return suffix


def read_document(path: Path) -> Document:
    syntax = syntax_of(path)
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ModelError(f"cannot read it: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise ModelError(_TOO_LARGE)
    return decode_document(data, syntax)


def decode_document(data: bytes, syntax: str) -> Document:
    try:
        text = str(data, "utf-8-sig")
        document = (
            rtoml.loads(text) if syntax == ".toml" else json.loads(text, object_pairs_hook=_table)
        )
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ModelError(f"line {line} is not UTF-8 text; save the file as UTF-8") from None
    except ValueError as error:
        raise ModelError(f"not valid {syntax[1:].upper()}: {str(error)[:200]}") from None
    except RecursionError:
        raise ModelError("it is nested far more deeply than any model") from None
    if not isinstance(document, dict):
        raise ModelError("a model must be a JSON object, with keys such as emission and states")
    version = document.get("format", FORMAT)
    if type(version) not in (int, float) or not version >= 1:
        raise ModelError(f"format is {brief(version)}; write format = {FORMAT}")
    if version > NEWEST_FORMAT:
        raise ModelError(
            f"it is in format {brief(version)} and this streamhmm reads up to format "
            f"{NEWEST_FORMAT}; upgrade streamhmm"
        )
    return document


def _table(pairs: list[tuple[str, Any]]) -> Document:
    """A JSON object. Of two states with one name, the parser would silently keep the last."""
    table = dict(pairs)
    if len(table) < len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key {brief(repeated)} appears twice in one object; remove one")
    return table


def write_document(document: Document, path: str | os.PathLike[str]) -> None:
    try:
        syntax = syntax_of(Path(path))
        pieces = _toml(document) if syntax == ".toml" else chain(_json(document, ""), "\n")
        _replace_file(Path(path).resolve(), pieces)
    except (ModelError, OSError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise ModelError(f"cannot save {path}: {reason}") from None


def _replace_file(path: Path, pieces: Iterable[str]) -> None:
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            file.writelines(map(str.encode, pieces))
            if file.tell() > MAX_FILE_BYTES:
                raise ModelError(_TOO_LARGE)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _toml_key(key: str) -> str:
    return key if _BARE_KEY.fullmatch(key) else _flat(key)


def _flat(value: Any) -> str:
    """JSON on one line. For anything but a table that is TOML too, once DEL is escaped."""
    text = msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    return text.replace("\x7f", "\\u007f")


def _pairs(table: Any) -> Iterable[tuple[str, Any]]:
    return table.items() if isinstance(table, dict) else table


def _toml(document: Document) -> Iterator[str]:
    """Settings first, then a section for each state, as a person would write them."""
    tables = {key: document[key] for key in ("states", "alert") if key in document}
    yield _toml_lines({key: item for key, item in document.items() if key not in tables})
    for key, table in tables.items():
        if key != "states":
            yield f"\n[{key}]\n{_toml_lines(dict(table))}"
            continue
        for name, state in _pairs(table):
            yield f"\n[states.{_toml_key(name)}]\n{_toml_lines(state)}"


def _toml_lines(table: Document) -> str:
    return "".join(f"{key} = {_toml_value(value)}\n" for key, value in table.items())


def _toml_value(value: Any) -> str:
    if isinstance(value, dict):
        pairs = ", ".join(f"{_toml_key(key)} = {_toml_value(item)}" for key, item in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[\n" + "".join(f"  {_toml_value(item)},\n" for item in value) + "]"
    return str(value) if type(value) in (int, float) else _flat(value)


def _json(value: Any, indent: str) -> Iterator[str]:
    """A line for each key, down to the states' own."""
    if not isinstance(value, dict | Iterator) or len(indent) > 4:
        yield _flat(value)
        return
    yield "{"
    for index, (key, item) in enumerate(_pairs(value)):
        yield f"{',' if index else ''}\n{indent}  {_flat(key)}: "
        yield from _json(item, indent + "  ")
    yield f"\n{indent}}}"
