"""Requests: what each means, wherever it is read, so that a replayed capture equals the daemon."""

import re

import msgspec

from streamhmm.engine.events import Acknowledge, Event, Flush, Forget, Reset

VERBS = ("flush", "forget", "reset", "acknowledge", "status", "reload")
MAX_REQUEST_BYTES = 4096
_ALERT_ID = re.compile(r"(.+):[0-9]+:[0-9]+:(?:departure|silence|rule-[0-9]+)", re.DOTALL)


class BadRequest(Exception):
    """The request is wrong. It changes nothing, and is no reason to stop."""


class Request(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    stream: str | int | None = None
    all: bool = False
    #: Repeated in the response. For `acknowledge` it is the alert's.
    id: str | int | None = None
    note: str = ""

    @staticmethod
    def parse(payload: bytes) -> "Request":
        if len(payload) > MAX_REQUEST_BYTES:
            raise BadRequest(f"a request takes at most {MAX_REQUEST_BYTES:,} bytes")
        try:
            return msgspec.json.decode(payload or b"{}", type=Request)
        except (ValueError, RecursionError) as error:
            example = '{"stream": "7"}'
            raise BadRequest(f"a request is a JSON object, as in {example}: {error}") from error

    def event(self, verb: str, at: float) -> Event | None:
        """What it asks of the engine. None for `status` and `reload`, which a driver answers."""
        if verb not in VERBS:
            raise BadRequest(f"the requests are {', '.join(VERBS[:-1])} and {VERBS[-1]}")
        if verb == "reload":
            return None
        if verb == "acknowledge":
            if not (found := _ALERT_ID.fullmatch(str(self.id))):
                raise BadRequest('give the alert\'s id, as in {"id": "table-7:0:41:departure"}')
            return Acknowledge(at, found[1], found[0], self.note)
        if verb == "flush" and self.all and self.stream is None:
            return Flush(at, None)
        if self.stream is None or self.all:
            other = ', or send {"all": true}' if verb == "flush" else ""
            raise BadRequest(f'name one stream, as in {{"stream": "table-7"}}{other}')
        if verb == "status":
            return None
        return (Flush if verb == "flush" else Reset if verb == "reset" else Forget)(
            at, str(self.stream)
        )
