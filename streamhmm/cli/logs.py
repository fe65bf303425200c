"""Logging for the commands: structlog on standard error, JSON unless that is a terminal."""

import functools
import logging
import sys
from typing import Any

LEVELS = ("debug", "info", "warning", "error")
FORMATS = ("auto", "json", "readable")


def configure(level: str = "info", style: str = "auto") -> None:
    """Long-running commands call this first. The others leave it to `logger`."""
    import structlog

    terminal = sys.stderr.isatty()
    processors: list[Any] = [structlog.processors.add_log_level]
    if style == "readable" or (style == "auto" and terminal):
        processors += [
            structlog.processors.TimeStamper(fmt="%H:%M:%S", utc=False),
            structlog.dev.ConsoleRenderer(colors=terminal, repr_native_str=True, sort_keys=False),
        ]
    else:
        processors += [
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(),
        ]
    structlog.configure(
        processors=processors,
        wrapper_class=structlog.make_filtering_bound_logger(getattr(logging, level.upper())),
        # Looked up for each message, because a progress bar redirects standard error.
        logger_factory=lambda *_: structlog.PrintLogger(sys.stderr),
    )


def logger() -> Any:
    """Importing structlog takes a tenth of a second, so a run that logs nothing never does."""
    import structlog

    if not structlog.is_configured():
        configure()
    return structlog.get_logger()


@functools.cache
def announce_compiling() -> None:
    """Arranges to say, once, why this run is slow to start."""
    from streamhmm.kernels.jit import compile_listeners

    notice = "compiling kernels: this takes a few seconds, and later runs reuse them"
    say_once = functools.cache(lambda: logger().info(notice))
    compile_listeners.append(lambda kernel: say_once())
