"""The daemon's topics: which stream a topic names, and which topic a stream's records take."""

import hashlib
import itertools
import re
from collections.abc import Sequence

import msgspec

from streamhmm.base.errors import StreamHMMError
from streamhmm.engine.events import Message
from streamhmm.model.folder import UNPRINTABLE, escape

DEFAULT_NAME = "streamhmm"

_NOT_IN_TOPICS = re.compile(f"[+#{UNPRINTABLE}]")
_MAX_LEVELS = 100  # Mosquitto disconnects at 200.
_MAX_LENGTH = 1024
# NATS disconnects for a space or a dot, RabbitMQ reads a dot as a slash, and ActiveMQ cuts at a
# comma or a question mark. To them * and > are wildcards.
_UNPORTABLE = re.compile("[ .,?*>]")
_PORTABLE_BYTES = 255  # RabbitMQ's limit on a topic. AWS IoT's is 256.
_LONGEST_KIND = 16
_STREAM, _FEATURE = "{stream}", "{feature}"


def _portable(level: str, room: int) -> str:
    """An escaped name that every broker carries. If too long, it is cut and ends in a digest."""
    level = _UNPORTABLE.sub(lambda found: f"%{ord(found[0]):02X}", level)
    if len(whole := level.encode()) <= room:
        return level
    digest = f"~{hashlib.sha256(whole).hexdigest()[:16]}"
    return whole[: max(room - len(digest), 0)].decode(errors="ignore") + digest


def subscription(pattern: str) -> str:
    """The filter that a broker is given for one with named levels."""
    return "/".join("+" if level in (_STREAM, _FEATURE) else level for level in pattern.split("/"))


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
    *levels, last = subscription(pattern).split("/")
    if any(re.search(r"^\{[a-zA-Z_]*\}$|\{(stream|feature)\}", each) for each in (*levels, last)):
        raise StreamHMMError(
            f"{pattern!r} is not a topic filter: a named level is {_STREAM} or {_FEATURE}, and "
            "stands for one whole level"
        )
    plain = ["x" if level == "+" else level for level in (*levels, "+" if last == "#" else last)]
    if not _is_topic("/".join(plain)):
        raise StreamHMMError(
            f"{pattern!r} is not a topic filter: + stands for one whole level, and # for all "
            "the remaining ones"
        )


def _levels(pattern: str, topic: str, *marks: str) -> str | None:
    """The levels of a topic that these marks stand for, in a filter that it matches."""
    levels, found = topic.split("/"), []
    for position, level in enumerate(pattern.split("/")):
        if level in marks:
            found += levels[position : None if level == "#" else position + 1]
    return "/".join(found) or None


def _names_streams(pattern: str) -> bool:
    return not {"+", "#", _STREAM}.isdisjoint(pattern.split("/"))


class Route(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What a topic carries: input, a request, or neither."""

    #: The filter that takes it as input, as the user wrote it.
    pattern: str | None = None
    stream: str | None = None
    verb: str | None = None
    feature: str | None = None
    #: Whether a name in the payload comes before `stream`.
    weak: bool = False
    #: The filter again, if there are several, since each may have models of its own.
    name: str | None = None

    def message(self, at: float, payload: bytes) -> Message:
        return Message(at, self.stream, payload, self.feature, self.weak, self.name)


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
        self.subscriptions = tuple(map(subscription, self.filters))
        self._check_filters()
        self._several_literals = sum(not _names_streams(each) for each in self.filters) > 1

    def _check_filters(self) -> None:
        ours = [f"{self.name}/{branch}/#" for branch in ("out", "status", "request", "response")]
        if self.discovery is not None:
            ours.append(f"{self.discovery}/+/+/+/config")
        for pattern in self.filters:
            _check_filter(pattern)
            for own in ours:
                if overlap(subscription(pattern), own):
                    raise StreamHMMError(
                        f"the topic filter {pattern} matches the daemon's own topics ({own}), so "
                        "it would decode its own output: narrow the filter or change --name"
                    )
        for first, second in itertools.combinations(self.filters, 2):
            if overlap(subscription(first), subscription(second)):
                raise StreamHMMError(
                    f"the topic filters {first} and {second} overlap, so some observations "
                    "would count twice: drop or narrow one"
                )

    def route(self, topic: str, filters: Sequence[str]) -> Route:
        if overlap(self.requests, topic):
            return Route(verb=_levels(self.requests, topic, "+") or "")
        for pattern in filters:
            if overlap(subscription(pattern), topic):
                marks = (_STREAM,) if _STREAM in pattern else ("+", "#")
                stream, feature = _levels(pattern, topic, *marks), _levels(pattern, topic, _FEATURE)
                if weak := self._several_literals and not _names_streams(pattern):
                    stream = "/".join(each for each in pattern.split("/") if each != _FEATURE)
                name = pattern if len(self.filters) > 1 else None
                return Route(pattern, stream, None, feature, weak, name)
        return Route()

    def output(self, stream: str, kind: str, portable: bool = False) -> str:
        level = escape(stream)
        if portable:
            room = _PORTABLE_BYTES - _LONGEST_KIND - len(f"{self.name}/out//".encode())
            level = _portable(level, room)
        return f"{self.name}/out/{level}/{kind}"

    def may_respond_on(self, topic: str) -> bool:
        """A requester must not borrow the daemon's rights to forge its input or its results."""
        ours = [f"{self.name}/{branch}/#" for branch in ("in", "out", "status", "request")]
        ours += [*self.subscriptions, *([f"{self.discovery}/#"] if self.discovery else [])]
        legal = _is_topic(topic) and not topic.startswith("$")
        return legal and not any(overlap(own, topic) for own in ours)

    def response(self, verb: str) -> str:
        return f"{self.name}/response/{escape(verb)}{self._suffix}"
