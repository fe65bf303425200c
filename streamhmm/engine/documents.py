"""Payloads as JSON documents, within the limits on size and nesting."""

import json
from typing import Any

import msgspec

from streamhmm.engine.batch import Rejection, quote
from streamhmm.engine.limits import MAX_DEPTH, MAX_PAYLOAD_BYTES

_decode = msgspec.json.Decoder().decode
_BRACES_AS_BRACKETS = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'{}[]"'))


def read_documents(payloads: list[bytes]) -> list[Any]:
    """For each payload its JSON value, its text if it is a bare word, or a `Rejection`."""
    longest = max(map(len, payloads), default=0)
    if longest <= MAX_PAYLOAD_BYTES:
        try:
            documents = list(map(_decode, payloads))
        except (ValueError, RecursionError):
            pass
        else:
            # Whole documents are balanced, so together they nest as deep as the deepest.
            if longest <= 2 * MAX_DEPTH or not _nests_too_deep(b"".join(payloads)):
                return documents
    # Bare words recur, and each costs an exception.
    read = {payload: _read_document(payload) for payload in set(payloads)}
    return list(map(read.__getitem__, payloads))


def _read_document(payload: bytes) -> Any:
    if len(payload) > MAX_PAYLOAD_BYTES:
        return Rejection(quote(payload), f"the message is longer than {MAX_PAYLOAD_BYTES:,} bytes")
    if len(payload) > MAX_DEPTH and _nests_too_deep(payload):
        return Rejection(quote(payload), f"the message nests more than {MAX_DEPTH} levels deep")
    try:
        return _decode(payload)
    except ValueError:
        pass
    try:
        text = payload.decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        return Rejection(quote(payload), "the message is not UTF-8 text")
    if not text:
        return Rejection("", "the message is empty: send null for a missing observation")
    try:
        # Python publishers write a missing reading as NaN, which only this parser takes.
        return json.loads(text)
    except ValueError as error:
        if len(text) > 1 and text[0] in "[{":
            return Rejection(quote(text), f"the message is not valid JSON: {error}")
        return text


def _nests_too_deep(text: bytes) -> bool:
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    # Dropping two adjacent quotes moves no bracket into or out of a string.
    brackets = text.translate(_BRACES_AS_BRACKETS, _NOT_STRUCTURE).replace(b'""', b"")
    brackets = b"".join(brackets.split(b'"')[::2])
    for _ in range(MAX_DEPTH):
        if b"[]" not in brackets:
            break
        brackets = brackets.replace(b"[]", b"")
    return b"[]" in brackets or b"[" * (MAX_DEPTH + 1) in brackets
