"""The daemon's topics: which stream a topic names, and which topic a stream's records take."""

import itertools
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote

from streamhmm.base.errors import StreamHMMError

DEFAULT_NAME = "streamhmm"

# A broker disconnects a client that puts a control character or a non-character in a topic.
_FORBIDDEN = "\x00-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef" + "".join(
    chr(plane << 16 | last) for plane in range(17) for last in (0xFFFE, 0xFFFF)
)
_ESCAPED = re.compile(f"[/%+#{_FORBIDDEN}]")
_NOT_IN_TOPICS = re.compile(f"[+#{_FORBIDDEN}]")
_MAX_LEVELS = 100  # Mosquitto disconnects at 200.
_MAX_LENGTH = 1024


def escape(stream: str) -> str:
    """One topic level for any name. `urllib.parse.unquote` reverses it."""
    return _ESCAPED.sub(lambda found: quote(found[0], safe="", errors="surrogatepass"), stream)


def _is_topic(text: str) -> bool:
    short = 0 < len(text) <= _MAX_LENGTH and text.count("/") < _MAX_LEVELS
    return short and not _NOT_IN_TOPICS.search(text)


def input_topic(stream: str, name: str = DEFAULT_NAME) -> str:
    """Where to publish a stream. A name that no topic can hold must be in the payload instead."""
    return f"{name}/in/{stream}" if _is_topic(stream) else f"{name}/in"


def overlap(first: str, second: str) -> bool:
    """Whether some topic matches both filters."""
    if first.startswith("$") != second.startswith("$"):
        return False  # A wildcard does not match a leading $.
    for one, other in itertools.zip_longest(first.split("/"), second.split("/")):
        if "#" in (one, other):
            return True
        if one is None or other is None or (one != other and "+" not in (one, other)):
            return False
    return True


def _check_filter(pattern: str) -> None:
    if pattern.startswith(("$share/", "$queue/")):
        raise StreamHMMError(
            f"the topic filter {pattern} is a shared subscription, which would split a stream's "
            "observations between subscribers: give each daemon its own filters instead"
        )
    *levels, last = pattern.split("/")
    plain = ["x" if level == "+" else level for level in (*levels, "+" if last == "#" else last)]
    if not _is_topic("/".join(plain)):
        raise StreamHMMError(
            f"{pattern!r} is not a topic filter: + stands for one whole level, and # for all "
            "the remaining ones"
        )


def wildcard_levels(pattern: str, topic: str) -> str | None:
    """The stream that a topic names under a filter that it matches, if it names one."""
    levels, found = topic.split("/"), []
    for position, level in enumerate(pattern.split("/")):
        if level in ("+", "#"):
            found += levels[position : position + 1 if level == "+" else None]
    return "/".join(found) or None


class Route(NamedTuple):
    """What a topic carries: input, a request, or neither."""

    pattern: str | None = None
    stream: str | None = None
    verb: str | None = None


class Topics:
    """The topics of one daemon. Refuses filters under which it would miscount."""

    def __init__(
        self,
        name: str = DEFAULT_NAME,
        instance: str | None = None,
        filters: Sequence[str] = (),
        discovery: str | None = None,
    ) -> None:
        if not _is_topic(name) or name.startswith("$"):
            raise StreamHMMError(f"--name {name!r} cannot begin a topic: leave out +, # and $")
        if instance is not None and (not _is_topic(instance) or "/" in instance):
            raise StreamHMMError(f"--instance {instance!r} is no topic level: leave out +, # and /")
        if discovery is not None and not _is_topic(discovery):
            raise StreamHMMError(f"--discovery-prefix {discovery!r} cannot begin a topic")
        self.name = name
        #: The prefix of Home Assistant's discovery topics, if streams are announced there.
        self.discovery = discovery
        self.filters = tuple(filters) or (f"{name}/in/#",)
        self._suffix = "" if instance is None else f"/{instance}"
        self.status = f"{name}/status{self._suffix}"
        self.requests = f"{name}/request/+{self._suffix}"
        self._check_filters()
        self.output = lru_cache(maxsize=1 << 14)(self._output)

    def _check_filters(self) -> None:
        ours = [f"{self.name}/{branch}/#" for branch in ("out", "status", "request", "response")]
        if self.discovery is not None:
            ours.append(f"{self.discovery}/+/+/+/config")
        for pattern in self.filters:
            _check_filter(pattern)
            for own in ours:
                if overlap(pattern, own):
                    raise StreamHMMError(
                        f"the topic filter {pattern} matches the daemon's own topics ({own}), so "
                        "it would decode its own output: narrow the filter or change --name"
                    )
        for first, second in itertools.combinations(self.filters, 2):
            if overlap(first, second):
                raise StreamHMMError(
                    f"the topic filters {first} and {second} overlap, so some observations "
                    "would count twice: drop or narrow one"
                )

    def route(self, topic: str, filters: Sequence[str]) -> Route:
        if overlap(self.requests, topic):
            return Route(verb=wildcard_levels(self.requests, topic) or "")
        for pattern in filters:
            if overlap(pattern, topic):
                return Route(pattern, wildcard_levels(pattern, topic))
        return Route()

    def _output(self, stream: str, kind: str) -> str:
        return f"{self.name}/out/{escape(stream)}/{kind}"

    def response(self, verb: str) -> str:
        return f"{self.name}/response/{escape(verb)}{self._suffix}"
