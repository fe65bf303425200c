"""How the page, the metrics and the log learn what the daemon does."""

from collections.abc import Iterable

from streamhmm.engine import Records
from streamhmm.engine.configuration import Configuration


class Observer:
    """Told of each thing in order, after the disk has its cause. Override what is of interest.

    A call holds up decoding, so it must be brief, and it must change nothing that it is given.
    """

    def configured(self, configuration: Configuration) -> None:
        """The records from now on are made with this. Comes first, and after each change."""

    def resumed(self, silent: Iterable[str]) -> None:
        """The streams that an earlier run left silent. Unconfirmed records then come again."""

    def decoded(self, records: Records) -> None:
        """The engine's output, whatever `only` lets through to the transport."""

    def forgot(self, stream: str) -> None:
        """A stream is gone, and its last records have been given."""

    def committed(self, seconds: float) -> None:
        """An entry is on the disk, this long after it was taken."""

    def reloaded(self, done: bool) -> None:
        """The model and options were read again, or were refused."""

    def tick(self) -> None:
        """A second has passed."""
