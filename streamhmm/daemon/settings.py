"""What a daemon is told when it starts, whatever its transport."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from streamhmm.engine.configuration import Configuration
from streamhmm.history.limits import Limits


@dataclass(frozen=True)
class Settings:
    #: Gives the models and their options, at the start and again at each reload.
    load: Callable[[], Configuration]
    state: Path
    http: tuple[str, int] | None = None
    #: Names, besides localhost, by which a server on loopback may be asked for.
    http_hosts: tuple[str, ...] = ()
    webhook: str | None = field(default=None, repr=False)
    webhook_text: bool = False
    #: None keeps no history.
    history: Limits | None = field(default_factory=Limits)
    record: Path | None = None
    record_bytes: int = 256 << 20
    record_keep: int | None = None
    #: For the streams in memory. The rest wait in the store.
    memory_bytes: int = 64 << 20
    idle_seconds: float = 600.0
    #: How long messages may all be passed over before that is reported. 0 for ever.
    silence_seconds: float = 60.0
    #: Whether a model that rejects nearly all of its first input stops the daemon.
    model_check: bool = True
