"""Reads JSON that is not one message a line: a long array, or indented objects."""

import json
import re
from collections.abc import Iterator
from itertools import accumulate, islice, repeat

from streamhmm.engine import Batch, Parser
from streamhmm.readers.options import InputError
from streamhmm.readers.source import FAULT, MAX_LINE, TOO_LONG, UNDECODABLE, Source

_GAP = re.compile(r"(?:\s++|^#[^\n]*+\n)*+", re.MULTILINE)
_SCALAR = re.compile(r'[^\s,\[\]{}"]*+')
_SCALARS = re.compile(r"(?:\s*+[\w.+-]++ *+,)++", re.ASCII)
_scan = json.JSONDecoder(parse_int=str).raw_decode


class _BrokenError(Exception):
    pass


def read_json(source: Source, parser: Parser) -> Iterator[Batch]:
    """Yields elements as they arrive. Broken JSON ends a file; a pipe's rest is left unread."""
    scanner = _Scanner(source)
    while True:
        elements, lines, reason = scanner.scan()
        if elements:
            yield parser.payloads(elements, lines=lines)
        if reason is not None:
            line, content = source.line, source.pending[:200].partition("\n")[0]
            reason = source.fault(content) or reason
            if not (source.live or (source.exhausted and not source.pending.strip())):
                raise InputError(f"{source.name}, line {line}: {reason}")
            yield Batch.refusing(line, content, reason)
            source.skip_line()
            return
        if source.exhausted:
            return
        source.read()


class _Scanner:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._in_array = False
        self._after_element = False

    def scan(self) -> tuple[list[bytes], list[int], str | None]:
        """Takes every complete element that has been read: those, their lines, and any fault."""
        elements: list[bytes] = []
        lines: list[int] = []
        source = self._source
        text, position, counted, line = source.pending, 0, 0, source.line
        try:
            while (position := _GAP.match(text, position).end()) < len(text):  # type: ignore[union-attr]
                character = text[position]
                if character == ("]" if self._in_array else "["):
                    self._in_array, self._after_element = not self._in_array, False
                    position += 1
                elif self._after_element:
                    if character != ",":
                        raise _BrokenError("the JSON array needs a comma here")
                    self._after_element, position = False, position + 1
                elif self._in_array and (run := _SCALARS.match(text, position)):
                    line, counted = line + text.count("\n", counted, position), position
                    scalars = run[0].encode().split(b",")[:-1]
                    newlines = map(bytes.count, scalars, repeat(b"\n"))
                    elements += scalars
                    lines += islice(accumulate(newlines, initial=line), 1, None)
                    position = run.end()
                elif end := self._element_end(text, position):
                    line, counted = line + text.count("\n", counted, position), position
                    element = FAULT.sub(UNDECODABLE, text[position:end])
                    elements.append(element.encode(errors="surrogateescape"))
                    lines.append(line)
                    self._after_element, position = self._in_array, end
                else:
                    break
        except _BrokenError as error:
            return elements, lines, str(error)
        finally:
            source.take(position)
        if len(source.pending) > MAX_LINE:
            return elements, lines, str(source.fault(TOO_LONG)).partition(";")[0]
        is_cut_off = source.exhausted and (self._in_array or source.pending)
        return elements, lines, "the JSON is cut off" if is_cut_off else None

    def _element_end(self, text: str, start: int) -> int | None:
        """None if the element may go on in text not yet read."""
        if text[start] not in '{["':
            end = _SCALAR.match(text, start).end()  # type: ignore[union-attr]
            if end == start:
                raise _BrokenError(f"the JSON has a stray {text[start]}")
            return end if end < len(text) or self._source.exhausted else None
        try:
            return _scan(text, start)[1]
        except RecursionError:
            raise _BrokenError("the JSON nests too deep") from None
        except json.JSONDecodeError as error:
            if text.find("\n", error.pos) < 0 or not text[error.pos :].strip():
                return None
            raise _BrokenError(f"the JSON is not valid: {error.msg.lower()}") from None
