"""How a job tells its caller what it is doing."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from streamhmm.learning.baum_welch import EMProgress
    from streamhmm.readers import Reader

T = TypeVar("T")


class Listener:
    """Ignores everything. Override what you want to show."""

    def notice(self, message: str) -> None:
        """A guess about the input that dropped some of its text."""

    def warning(self, message: str, **details: object) -> None:
        """A rejected line, or a doubt about the result."""

    def reading(self, reader: "Reader") -> AbstractContextManager[None]:
        """Open while the logs are read."""
        return nullcontext()

    def concerning(self, stream: str) -> AbstractContextManager[None]:
        """Open while all that is said is about one stream."""
        return nullcontext()

    def fitting(self) -> AbstractContextManager["Callable[[EMProgress], None] | None"]:
        """Open while EM runs. It may give a function to call after each iteration."""
        return nullcontext()

    def interruptible(self, items: Iterable[T]) -> AbstractContextManager[Iterable[T]]:
        """A `KeyboardInterrupt` between these items ends the job with what it has so far."""
        return nullcontext(items)
