"""Compares records with saved ones, for regression tests.

Order counts within each stream and type. That is all that MQTT promises, so the saved records may
be a subscriber's: in lists, behind their topics, and repeated after a crash.
"""

import math
from collections import defaultdict, deque
from collections.abc import Container
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from streamhmm.engine import Records
from streamhmm.readers.options import InputError
from streamhmm.readers.source import Source
from streamhmm.recording.byte_lines import ByteLines
from streamhmm.recording.capture import payload_of

TOLERANCE = 1e-9
_MAX_READ_AHEAD = 500_000
_REMEMBERED = 100_000  # far more than a crash makes the daemon repeat
_GIVEN = ("obs", "time")  # not computed, so no processor changes them
_PLACE = ("file", "line")  # of the input, which may have moved since


class Difference(Exception):
    """The first difference, described for the user."""


class _Identity(msgspec.Struct, gc=False):
    type: str
    stream: str


class _Saved(NamedTuple):
    line: int
    text: bytes


_identify = msgspec.json.Decoder(_Identity).decode
_split_list = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Comparison:
    """Takes records as a writer does, and raises `Difference` at the first that is not as saved."""

    def __init__(self, source: Source, types: Container[str]) -> None:
        self.compared = 0
        self._name = source.name
        self._types = types
        self._lines = iter(ByteLines(source))
        self._returned: deque[bytes] = deque()
        self._line = 0
        self._recent: set[bytes] = set()
        self._older: set[bytes] = set()
        self._waiting: defaultdict[tuple[str, str], deque[_Saved]] = defaultdict(deque)
        self._ahead = 0

    def write(self, records: Records) -> None:
        texts = records.jsonl().splitlines()
        if not self._ahead and not self._returned and self._skip_identical(texts):
            return
        for text in texts:
            identity = _identify(text)
            queue = self._waiting[identity.stream, identity.type]
            while not queue:
                if self._ahead >= _MAX_READ_AHEAD or not self._read_line():
                    raise Difference(
                        f"{self._name} lacks record {self.compared + 1:,} (--only leaves out "
                        f"types, and --no-flush the final decisions)\n  got      {text.decode()}"
                    )
            saved = queue.popleft()
            self._ahead -= 1
            if saved.text != text and (field := _differing(saved.text, text)):
                raise Difference(
                    f"{self._name}, line {saved.line:,}: {field}\n"
                    f"  expected {saved.text.decode()}\n  got      {text.decode()}"
                )
            self.compared += 1

    def close(self) -> None:
        """Nothing is held back, and only `finish` knows that the log was read to its end."""

    def finish(self) -> None:
        while not self._ahead and self._read_line():
            pass
        if self._ahead:
            line, text = min(queue[0] for queue in self._waiting.values() if queue)
            raise Difference(
                f"{self._name}, line {line:,}: the replay did not give this record\n"
                f"  expected {text.decode()}"
            )

    def _skip_identical(self, texts: list[bytes]) -> bool:
        """The usual case, which needs no parsing."""
        lines = list(map(bytes.strip, islice(self._lines, len(texts))))
        if lines != texts:
            self._returned += lines
            return False
        self._line += len(lines)
        self.compared += len(lines)
        self._remember(lines)
        return True

    def _read_line(self) -> bool:
        """Queues a line's records of the wanted types, but for exact repeats of recent ones."""
        line = self._returned.popleft() if self._returned else next(self._lines, None)
        if line is None:
            return False
        self._line += 1
        for identity, text in _records_on(line.strip(), self._name, self._line):
            wanted = identity.type.removesuffix("_end") in self._types
            if wanted and text not in self._recent and text not in self._older:
                self._remember([text])
                self._waiting[identity.stream, identity.type].append(_Saved(self._line, text))
                self._ahead += 1
        return True

    def _remember(self, texts: list[bytes]) -> None:
        if len(self._recent) > _REMEMBERED:
            self._recent, self._older = set(), self._recent
        self._recent.update(texts)


def _records_on(line: bytes, name: str, number: int) -> list[tuple[_Identity, bytes]]:
    try:
        payload = payload_of(line)
        if payload in (b"", b"online", b"offline") or payload.startswith(b"#"):
            return []
        payload.decode()
        texts = map(bytes, _split_list(payload)) if payload.startswith(b"[") else [payload]
        return [(_identify(text), text) for text in texts]
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{name}, line {number:,}: not a record in JSON ({error}): --expect takes what "
            "`--output jsonl` wrote, or what a subscriber to streamhmm/out/# saved"
        ) from None


def _differing(saved: bytes, text: bytes) -> str | None:
    """Names the first field in which two records differ."""
    try:
        expected, got = msgspec.json.decode(saved), msgspec.json.decode(text)
    except (ValueError, RecursionError) as error:
        return str(error)
    for field in expected | got:
        if field in _PLACE:
            continue
        if field not in expected or field not in got:
            return f"only one has `{field}`"
        if expected[field] != got[field] and (
            field in _GIVEN or not _close(expected[field], got[field])
        ):
            return f"`{field}` differs"
    return None


def _close(expected: Any, got: Any) -> bool:
    if type(expected) is dict and type(got) is dict:
        return expected.keys() == got.keys() and all(_close(expected[key], got[key]) for key in got)
    if type(got) is float and type(expected) in (int, float) and abs(expected) < 1e308:
        return math.isclose(expected, got, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    return bool(expected == got)
