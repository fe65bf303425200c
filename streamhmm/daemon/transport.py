"""All that the commit loop asks of whatever carries its input and output.

A transport has three parts. Its `Peer` keeps the connection to the other side, its `Source` hands
over input, and its `Sink` takes results. It may leave two things in the journal, which keeps them
unread: receipts, by which it knows input that comes a second time, and the address of a reply.
"""

import asyncio
from collections.abc import Callable
from typing import NamedTuple, Protocol

from streamhmm.daemon.store import Entry, Reply
from streamhmm.engine import Records


class Question(NamedTuple):
    """A request as it came, not yet parsed."""

    verb: str
    payload: bytes
    reply_to: bytes


class Intake(NamedTuple):
    """A batch of messages or one request, without whatever was committed before."""

    #: The messages, and the receipts of all that was taken.
    entry: Entry
    question: Question | None
    #: Lets the other side forget it. Called once the entry is on the disk.
    acknowledge: Callable[[], None]


class Peer(Protocol):
    #: What the daemon is called there, and where that is, for the page.
    name: str
    address: str
    #: Set whenever input, a confirmation or a change of connection comes.
    changed: asyncio.Event
    #: Output can be sent while `connected`, and input is being asked for too while `online`.
    connected: bool
    online: bool
    #: Rises with each connection, before any of its input is `ready`.
    connections: int
    #: For how many seconds after connecting the other side may still send earlier input again.
    patience: float
    #: Cleared when the daemon stops. Later input is left with the other side.
    listening: bool

    async def run(self) -> None:
        """Keeps the connection up. Raises what only a person can put right."""

    def problem(self) -> str | None:
        """What a health check should fail on."""

    def tick(self) -> None:
        """Called once a second."""

    def sign_off(self) -> None:
        """Gives the sink a last message, which says that the daemon has stopped."""

    def leave(self) -> None:
        """Ends this connection politely."""


class Source(Protocol):
    def ready(self) -> bool:
        """Whether there is something to `take`."""

    def take(self, most: int) -> Intake:
        """The next input, of at most so many messages. It is committed before more is taken."""

    def drained(self, since: float) -> bool:
        """Whether the other side has shown, after this monotonic time, that it holds no backlog.

        If not, it is asked to, and `changed` is set when it has.
        """

    def idle(self) -> None:
        """Says that all that was taken has been committed, and that the loop will wait."""


class Sink(Protocol):
    #: The last journal entry whose results the other side has in full.
    confirmed_entry: int

    def __len__(self) -> int:
        """How many messages are not confirmed yet."""

    def has_room(self) -> bool:
        """If not, nothing more is decoded until some of it is confirmed."""

    def settled(self) -> bool:
        """Whether the other side has every result and every acknowledgement."""

    def publish(self, records: Records) -> None:
        """Queues the records for `send`."""

    def forget(self, stream: str) -> None:
        """Queues the removal of whatever the other side keeps about a stream."""

    def end_entry(self, number: int, reply: Reply | None) -> None:
        """Says that all of an entry's records are queued, and sends its reply after them."""

    def journal_emptied(self) -> None:
        """Says that entries are numbered from 1 again."""

    def send(self, before_sync: bool = False) -> None:
        """Sends in order. `before_sync`, it stops at the first result that must not be unsaid."""

    def ask_for_proof(self) -> None:
        """Makes sure that a confirmation of all that was sent will come."""


class Transport(NamedTuple):
    peer: Peer
    source: Source
    sink: Sink
