"""What a reader yields."""

from dataclasses import dataclass, field

from streamhmm.engine import Batch, Rejection


@dataclass
class Rows(Batch):
    """A batch for the engine, and the places where blank lines ended a sequence."""

    #: A sequence ends before each of these rows. They run from 0 to `len(self)`.
    breaks: list[int] = field(default_factory=list)

    @classmethod
    def refusing(cls, line: int, content: str, reason: str) -> "Rows":
        return cls([None], lines=[line], rejected={0: Rejection(content, reason)})

    def reject(self, row: int, content: str, reason: str) -> None:
        assert isinstance(self.values, list)
        self.values[row] = None
        self.rejected.setdefault(row, Rejection(content, reason))
