"""Options that several commands share. Each group reaches the command as one dictionary."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from streamhmm.base.errors import ModelError
from streamhmm.cli import logs

if TYPE_CHECKING:
    from streamhmm.model import HMM

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
Group = dict[str, Any]

RECORD_TYPES = ("posterior", "decision", "alert", "gap", "error")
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


decoder_options = option_group(
    "decoding",
    _value(
        "--lag",
        metavar="N",
        type=click.IntRange(min=0),
        default=32,
        show_default=True,
        help="Later observations that each decision waits for.",
    ),
    _flag("--early", "Commit each decision as soon as it is certain."),
    _flag("--legal-path", "Make the decisions a path that the model allows."),
    _flag("--confidence", "Add its smoothed probability to each decision."),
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


def _record_types(ctx: click.Context, param: click.Parameter, text: str | None) -> frozenset[str]:
    if text is None:
        return frozenset(RECORD_TYPES)
    types = {word.strip().lower().removesuffix("_end") for word in text.split(",")}
    if unknown := sorted(types - set(RECORD_TYPES)):
        raise click.BadParameter(f"{unknown[0]!r} is not one of {', '.join(RECORD_TYPES)}")
    return frozenset(types)


_OUTPUT = click.Option(
    ["--output", "style"],
    type=click.Choice(["jsonl", "csv", "table"]),
    help="[default: a table on a terminal, otherwise jsonl]",
)
_ONLY = _value(
    "--only", metavar="TYPES", callback=_record_types, help="Records to write: decision,alert."
)
output_options = option_group("output", _ONLY, _OUTPUT)
style_option = option_group("output", _OUTPUT)

files_argument = click.argument(
    "files", nargs=-1, metavar="[FILE]...", type=click.Path(allow_dash=True, dir_okay=False)
)


def summary_style_option(help: str) -> Decorator:
    choices = click.Choice(["table", "jsonl"])
    return click.option(
        "--output", "style", type=choices, default="table", show_default=True, help=help
    )


def load_model(name: str, alerting: Group | None = None) -> "HMM":
    """The HMM that a command was given, with the alert flags applied to it."""
    from streamhmm.model import load_hmm

    logs.announce_compiling()
    model = load_hmm(name)
    return with_alert(model, **alerting) if alerting else model


def with_alert(
    model: "HMM", baseline: str | None, false_alarm_every: float | None, no_alerts: bool
) -> "HMM":
    from streamhmm.model import AlertRule

    if no_alerts:
        return model.replace(alert=None)
    if baseline is None and false_alarm_every is None:
        return model
    if model.alert is not None:
        baseline = model.alert.baseline if baseline is None else baseline
        if false_alarm_every is None:
            false_alarm_every = model.alert.false_alarm_every
    if baseline is None or false_alarm_every is None:
        raise ModelError(
            "the model has no [alert] section, so give both --baseline and --false-alarm-every"
        )
    return model.replace(alert=AlertRule(baseline, false_alarm_every))
