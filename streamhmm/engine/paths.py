"""Dotted paths into JSON documents, such as `sensor.value`.

A key may itself hold dots. In a list, a step is an item's number from 0, or else its name.
"""

from collections.abc import Sequence
from typing import Any

from streamhmm.base.errors import ModelError
from streamhmm.base.wording import listing, shown
from streamhmm.engine.options import Fields

ABSENT: Any = object()
#: Where an item of a list says what it is called: in Sparkplug, in SenML, and elsewhere.
_NAMING_KEYS = ("name", "n", "key", "id")


def feature_paths(fields: Fields, features: Sequence[str]) -> tuple[str, ...]:
    """The observation's paths in the model's order. A feature that is not mapped is its own."""
    if not (any(fields.names) and features):
        return fields.obs
    mapped = {name or path: path for name, path in zip(fields.names, fields.obs, strict=True)}
    if len(mapped) < len(fields.obs):
        raise ModelError("--column names one feature twice")
    if unknown := [name for name in mapped if name not in features]:
        raise ModelError(
            f"--column names the feature {shown(unknown[0])}, "
            f"but the model reads {listing(features)}"
        )
    return tuple(mapped.get(feature, feature) for feature in features)


def column_at(objects: list[dict[str, Any]], path: str, absent: Any = None) -> list[Any]:
    if "." not in path:
        return [item.get(path, absent) for item in objects]
    column: list[Any] = objects
    for key in path.split("."):
        column = [item.get(key, ABSENT) if type(item) is dict else ABSENT for item in column]
    return [
        value_at(item, path, absent) if nested is ABSENT or path in item else nested
        for item, nested in zip(objects, column, strict=True)
    ]


def value_at(holder: Any, path: str, absent: Any = None) -> Any:
    """A key that is the whole path comes first, and then the shortest key that leads on."""
    if (value := _member(holder, path)) is not ABSENT:
        return value
    dot = -1
    while (dot := path.find(".", dot + 1)) >= 0:
        inner = _member(holder, path[:dot])
        if (
            inner is not ABSENT
            and (value := value_at(inner, path[dot + 1 :], ABSENT)) is not ABSENT
        ):
            return value
    return absent


def _member(holder: Any, key: str) -> Any:
    if type(holder) is dict:
        return holder.get(key, ABSENT)
    if type(holder) is not list:
        return ABSENT
    if key.isascii() and key.isdecimal() and len(key) < 10 and int(key) < len(holder):
        return holder[int(key)]
    named = (item for item in holder if type(item) is dict and key in map(item.get, _NAMING_KEYS))
    return next(named, ABSENT)
