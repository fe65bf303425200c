"""Logging for the commands: structlog on standard error, JSON unless that is a terminal."""

import logging
import sys
from typing import Any

LEVELS = ("debug", "info", "warning", "error")
FORMATS = ("auto", "json", "readable")

_configured = False
_said_compiling = False


def configure(level: str = "info", style: str = "auto") -> None:
    """Long-running commands call this first. The others leave it to `logger`."""
    import structlog

    global _configured
    _configured = True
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

    if not _configured:
        configure()
    return structlog.get_logger()


def announce_compiling() -> None:
    """Arranges to say, once, why this run is slow to start."""
    from streamhmm.kernels.jit import compile_listeners

    if _say_compiling not in compile_listeners:
        compile_listeners.append(_say_compiling)


def _say_compiling(kernel: str) -> None:
    global _said_compiling
    if not _said_compiling:
        _said_compiling = True
        logger().info("compiling kernels: this takes a few seconds, and later runs reuse them")
