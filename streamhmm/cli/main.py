"""The `streamhmm` command. Nothing heavy is imported until a subcommand runs."""

import gc
import os
import signal
import sys
from importlib import import_module
from typing import Any

import click

from streamhmm.base.errors import StreamHMMError

# The summaries stand here so that listing the commands imports none of them.
COMMANDS = {
    "decode": "Decode observations as they arrive.",
    "score": "Score each stream, or rank models on it.",
    "check": "Validate a model and describe it.",
    "simulate": "Sample streams with their true states.",
    "train": "Learn a model from logs.",
    "evaluate": "Measure a model's accuracy and choose a lag.",
    "calibrate": "Set a model's alert by logs of normal running.",
    "report": "Draw a log's timeline as one HTML file.",
    "serve": "Run the MQTT daemon.",
    "state": "Inspect or move the daemon's stored streams.",
    "replay": "Run a recorded log through the engine again.",
    "demo": "Watch simulated tables, some of which cheat.",
    "flink": "Decode on Apache Flink.",
}
INTERRUPTED = 130  # What a shell reports for a program that Ctrl-C ended.


class UsersMistake(click.ClickException):
    exit_code = 2


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"streamhmm.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()  # A closed pipe or a full disk must show here, not at exit.
        except BrokenPipeError:
            _discard_output()
            ctx.exit(0)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)
        except StreamHMMError as error:
            raise UsersMistake(str(error)) from None
        except OSError as error:
            _discard_output()
            place = f"{error.filename}: " if error.filename else ""
            raise UsersMistake(f"{place}{error.strerror or error}") from None


def _discard_output() -> None:
    """Python flushes standard output at exit, and would complain if that failed again."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="streamhmm", message="streamhmm %(version)s")
def cli() -> None:
    """An exact, fast, streaming hidden-Markov-model decoder.

    Wherever a MODEL is asked for, give a TOML or JSON file, or a bundled name such as `casino`.
    """


def main() -> None:
    if sys.argv[1:2] == ["serve"] and hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # It asks for files that are yet to be read.
    gc.set_threshold(300_000)  # Imports and batches make many objects, and hardly any cycles.
    try:
        cli(prog_name="streamhmm")
    finally:
        gc.freeze()  # Saves the interpreter a last walk through all of Numba's objects.
