"""`streamhmm state`"""

from pathlib import Path

import click

from streamhmm.cli import logs
from streamhmm.cli.options import Option

_state_option = Option(
    "--state folder",
    "DIR",
    "The daemon's state folder, which it logs when it starts.",
    required=True,
    envvar="STREAMHMM_STATE",
    type=click.Path(file_okay=False, path_type=Path),
)


@click.group()
def command() -> None:
    """Inspect or move the streams of a daemon that is stopped."""


@command.command("list")
@_state_option
def list_command(folder: Path) -> None:
    """Write the name of each stream, as a line of JSON."""
    import msgspec

    from streamhmm.daemon.transfer import list_streams

    names = list_streams(folder)
    click.echo(msgspec.json.Encoder().encode_lines([{"stream": name} for name in names]), nl=False)


@command.command("export")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@_state_option
@Option("--stream patterns", "NAME", "Only this, or all like 'hall/*'. Repeatable.", multiple=True)
@Option("--move", None, "Also remove the streams from this store.")
def export_command(file: Path, folder: Path, patterns: tuple[str, ...], move: bool) -> None:
    """Write streams, with their pending decisions, to the new file FILE."""
    from streamhmm.daemon.transfer import export_streams

    count = export_streams(folder, patterns, file, move)
    logs.logger().info("moved" if move else "exported", streams=count, file=str(file))


@command.command("import")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@_state_option
@Option("--replace", None, "Overwrite streams of the same name.")
def import_command(file: Path, folder: Path, replace: bool) -> None:
    """Add the streams in FILE to a store, which is made if it is new."""
    from streamhmm.daemon.transfer import import_streams

    logs.logger().info("imported", streams=import_streams(folder, file, replace))
