"""Requests: what each means, wherever it is read, so that a replayed capture equals the daemon."""

import msgspec

from streamhmm.engine.events import Event, Flush, Forget

VERBS = ("flush", "forget", "reload")
MAX_REQUEST_BYTES = 4096


class BadRequest(Exception):
    """The request is wrong. It changes nothing, and is no reason to stop."""


class Request(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    stream: str | int | None = None
    all: bool = False
    #: Repeated in the response.
    id: str | int | None = None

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
        """What it asks of the engine. None for `reload`, since only a driver can read files."""
        if verb not in VERBS:
            raise BadRequest(f"the requests are {', '.join(VERBS[:-1])} and {VERBS[-1]}")
        if verb == "reload":
            return None
        if verb == "flush" and self.all and self.stream is None:
            return Flush(at, None)
        if self.stream is None or self.all:
            other = ', or send {"all": true}' if verb == "flush" else ""
            raise BadRequest(f'name one stream, as in {{"stream": "table-7"}}{other}')
        return (Flush if verb == "flush" else Forget)(at, str(self.stream))
