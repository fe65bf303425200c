"""The errors that a user's mistake can cause."""


class StreamHMMError(Exception):
    """A wrong call, model, input or configuration. The message says what to change."""


class ModelError(StreamHMMError, ValueError):
    """A model, or an option that goes with it, is invalid."""


class SnapshotError(StreamHMMError, ValueError):
    """A snapshot is damaged, or was taken with another model."""


class ObservationError(StreamHMMError, ValueError):
    """An observation is malformed, unknown or impossible."""

    def __init__(self, reason: str, position: int | None = None) -> None:
        super().__init__(reason, position)
        self.reason = reason
        self.position = position

    def __str__(self) -> str:
        if self.position is None:
            return self.reason
        return f"observation at position {self.position}: {self.reason}"
