"""Options that several commands share. Each group reaches the command as one dictionary."""

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from streamhmm import jobs, readers
from streamhmm.base.errors import ModelError
from streamhmm.cli import logs
from streamhmm.decoding.options import DEFAULTS, DESCRIPTIONS
from streamhmm.engine.options import Options
from streamhmm.engine.record_types import RECORD_TYPES, chosen_types

if TYPE_CHECKING:
    from streamhmm.model import HMM
    from streamhmm.recording.capture import CaptureTopics

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
Group = dict[str, Any]

INPUT_FORMATS = ("auto", "lines", "tokens", "csv", "tsv", "jsonl", "json", "fasta")


def option_group(name: str, *options: click.Option) -> Decorator:
    """Adds `options` to a command and passes their values to it as the dictionary `name`."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def gathered(*args: Any, **values: Any) -> Any:
            group = {str(option.name): values.pop(str(option.name)) for option in options}
            return function(*args, **values, **{name: group})

        earlier = getattr(function, "__click_params__", [])
        gathered.__click_params__ = [*earlier, *reversed(options)]  # type: ignore[attr-defined]
        return gathered

    return decorate


def _flag(name: str, help: str) -> click.Option:
    return click.Option([name], is_flag=True, help=help)


def _value(*names: str, metavar: str = "NAME", **settings: Any) -> click.Option:
    return click.Option(names, metavar=metavar, **settings)


def _decoder_option(name: str) -> click.Option:
    flag, default, help = "--" + name.replace("_", "-"), DEFAULTS[name], DESCRIPTIONS[name]
    if default is False:
        return _flag(flag, help)
    whole = click.IntRange(min=0)
    return _value(flag, metavar="N", type=whole, default=default, show_default=True, help=help)


#: `alerts` has no flag here, since --no-alerts takes the rule out of the model.
decoder_options = option_group(
    "decoding", *(_decoder_option(name) for name in DEFAULTS if name != "alerts")
)

alert_options = option_group(
    "alerting",
    _value("--baseline", metavar="STATE", help="The honest state that alerts are measured from."),
    _value(
        "--false-alarm-every",
        metavar="N",
        type=float,
        help="Least mean number of honest observations to a false alert.",
    ),
    _flag("--no-alerts", "Ignore the model's [alert] section."),
)

_FIELDS = (
    _value(
        "--column",
        "--field",
        "columns",
        multiple=True,
        help="Column (name, or number from 1) or JSON field (sensor.value) of the observation. "
        "Repeat it for a vector.",
    ),
    _value("--stream-column", "--stream-field", help="Column or field that names the stream."),
    _value("--time-column", "--time-field", help="Column or field of the time."),
    _value("--seq-column", "--seq-field", help="Column or field of the sequence number."),
    _value(
        "--missing",
        metavar="CODE",
        multiple=True,
        help="A value that means no reading, such as -999. Repeatable.",
    ),
)
_FILES = (
    _flag("--chars", "Each character is an observation."),
    _value("--encoding", default="utf-8", show_default=True, help="Encoding of the input."),
    click.Option(
        ["--format"],
        type=click.Choice(INPUT_FORMATS),
        default="auto",
        help="Form of the input, where it cannot be told from the content.",
    ),
    click.Option(["--header/--no-header"], default=None, help="Whether a table names its columns."),
    click.Option(
        ["--decimal"],
        type=click.Choice([".", ","]),
        help="The decimal mark, where a comma could also be a separator.",
    ),
)
_LABELS = (
    _value("--label-column", "--label-field", help="Column or field of the true state."),
    _flag("--split-on-blank", "A blank line ends a sequence."),
)

#: For commands that take payloads but no files.
field_options = option_group("fields", *_FIELDS)
#: The keys are those of `ReadOptions`.
reader_options = option_group("reading", *_FIELDS, *_FILES)
labelled_reader_options = option_group("reading", *_FIELDS, *_FILES, *_LABELS)


topic_options = option_group(
    "topics",
    click.Option(
        ["--topic", "filters"],
        metavar="FILTER",
        multiple=True,
        help="Which topics of a capture are input; wildcard levels name the stream. Repeatable.",
    ),
    click.Option(
        ["--name"],
        metavar="NAME",
        default="streamhmm",
        show_default=True,
        help="The first level of the daemon's topics.",
    ),
)


def _record_types(_: click.Context, __: click.Parameter, text: str | None) -> Any:
    try:
        return None if text is None else chosen_types(text)
    except ModelError as error:
        raise click.BadParameter(str(error)) from None


#: Gives the command `only`: a tuple of record types, or None without the flag.
only_option = click.option(
    "--only",
    metavar="TYPES",
    callback=_record_types,
    help=f"Only these records, of {','.join(RECORD_TYPES)}.",
)
style_option = click.option(
    "--output",
    "style",
    type=click.Choice(["jsonl", "csv", "table"]),
    help="[default: a table on a terminal, otherwise jsonl]",
)
files_argument = click.argument(
    "files", nargs=-1, metavar="[FILE]...", type=click.Path(allow_dash=True, dir_okay=False)
)


def summary_style_option(help: str) -> Decorator:
    choices = click.Choice(["table", "jsonl"])
    return click.option(
        "--output", "style", type=choices, default="table", show_default=True, help=help
    )


def output_style(style: str | None) -> str:
    return style or ("table" if sys.stdout.isatty() else "jsonl")


def load_model(name: str, alerting: Group | None = None) -> "HMM":
    """The HMM that a command was given, with the alert flags applied to it."""
    from streamhmm.model import load_hmm

    logs.announce_compiling()
    return jobs.AlertOptions(**alerting or {}).applied_to(load_hmm(name))


def engine_options(
    decoding: Group, reading: Group, only: tuple[str, ...] | None, **others: Any
) -> Options:
    """`reading` is the group of `reader_options` or of `field_options`."""
    read = readers.ReadOptions(**reading).for_engine
    return Options(**decoding, **read, only=chosen_types(only), **others)


def capture_topics(name: str, filters: tuple[str, ...]) -> "CaptureTopics":
    from streamhmm.recording.capture import CaptureTopics

    @functools.cache
    def routing() -> Any:  # Only a capture should pay for importing the MQTT client.
        from streamhmm.daemon.mqtt.publisher import capture_route

        return capture_route(name, filters)

    return CaptureTopics(lambda topic: routing()(topic), chosen=bool(filters))
