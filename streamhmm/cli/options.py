"""Options that several commands share. Each group reaches the command as one dictionary."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from streamhmm import jobs, readers
from streamhmm.base.durations import DURATION_ADVICE, seconds_in
from streamhmm.base.errors import ModelError
from streamhmm.cli import logs
from streamhmm.decoding.options import DEFAULTS, DESCRIPTIONS
from streamhmm.engine.options import USUAL_REORDER, Options
from streamhmm.engine.record_types import RECORD_TYPES, chosen_types

if TYPE_CHECKING:
    from streamhmm.model import HMM, MarkovChain
    from streamhmm.recording.capture import CaptureTopics

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
Group = dict[str, Any]

FILE = click.Path(allow_dash=True, dir_okay=False)
WHOLE, POSITIVE = click.IntRange(min=0), click.IntRange(min=1)
#: Where the commands depart from the defaults of the engine's `Options`.
USUAL_OPTIONS: Group = {"reorder": USUAL_REORDER, "pass_over": True}
INPUT_FORMATS = ("auto", "lines", "tokens", "csv", "tsv", "jsonl", "json", "fasta")


def _duration(value: object) -> float:
    """Such as 10s or 2h, in seconds. A default is in seconds already."""
    seconds = value if isinstance(value, float) else seconds_in(str(value))
    if seconds is None:
        raise click.BadParameter(f"{value!r} is not a duration: {DURATION_ADVICE}")
    return seconds


DURATION = click.types.convert_type(_duration)


class _Name(click.types.StringParamType):
    """In an environment variable, a name may hold spaces."""

    envvar_list_splitter = "\n"


class Option(click.Option):
    """A declaration in one line, and a decorator that adds it to a command.

    `takes` is the value's name in the help, or its choices, or None for a flag without one.
    """

    def __init__(
        self, names: str, takes: str | Sequence[str] | None, help: str, **settings: Any
    ) -> None:
        if takes is None:
            settings["is_flag"] = True
        elif isinstance(takes, str):
            settings["metavar"] = takes
        else:
            settings["type"] = click.Choice(takes)
        shown = settings.get("default") is not None and "[default" not in help
        super().__init__(names.split(), help=help, show_default=shown, **settings)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        vars(function).setdefault("__click_params__", []).append(self)  # As click.option does.
        return function


def option_group(name: str, *options: Option) -> Decorator:
    """Adds `options` to a command and passes their values to it as the dictionary `name`."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def gathered(*args: Any, **values: Any) -> Any:
            group = {str(option.name): values.pop(str(option.name)) for option in options}
            return function(*args, **values, **{name: group})

        for option in reversed(options):
            option(gathered)
        return gathered

    return decorate


def _decoder_option(name: str) -> Option:
    flag, default, help = "--" + name.replace("_", "-"), DEFAULTS[name], DESCRIPTIONS[name]
    if default is False:
        return Option(flag, None, help)
    return Option(flag, "N", help, type=WHOLE, default=default)


max_delay_option = Option(
    "--max-delay",
    "30s",
    "Commit a decision at the latest this long after its observation.",
    type=DURATION,
)
#: `alerts` has no flag here, since --no-alerts takes the rule out of the model.
decoder_options = option_group(
    "decoding",
    *(_decoder_option(name) for name in DEFAULTS if name != "alerts"),
    max_delay_option,
)
_ALERTS = (
    Option(
        "--baseline",
        "STATE",
        "A normal state that alerts are measured from, or `all`. Repeatable.",
        multiple=True,
        type=_Name(),
    ),
    Option(
        "--false-alarm-every",
        "N",
        "Least mean honest observations to a false alert. [default: the model's, or 100000]",
        type=float,
    ),
    Option("--no-alerts", None, "Ignore the model's [alert] section."),
)
_TIMING = (
    Option("--every", "10s", "A step is this long, and is made from the readings.", type=DURATION),
    Option("--hold", "2h", "A reading stands this long, and is then missing.", type=DURATION),
    Option(
        "--combine",
        ("last", "mean", "max", "sum", "count"),
        "How several readings in a step become one. [default: the model's, or last]",
    ),
)
#: The keys are those of `jobs.Overrides`.
model_options = option_group("overrides", *_ALERTS, *_TIMING)
timing_options = option_group("overrides", *_TIMING)

_FIELDS = (
    Option(
        "--column --field columns",
        "NAME",
        "Column (name, or number from 1) or JSON field (sensor.value) of the observation. "
        "Repeat it for a vector. FEATURE=NAME says which of the model's features it holds.",
        multiple=True,
    ),
    Option("--stream-column --stream-field", "NAME", "Column or field that names the stream."),
    Option("--time-column --time-field", "NAME", "Column or field of the time."),
    Option("--seq-column --seq-field", "NAME", "Column or field of the sequence number."),
    Option(
        "--feature-column --feature-field", "NAME", "Column or field that names a row's feature."
    ),
    Option("--time-format", "FORMAT", "s, ms, us, ns, excel, dmy, mdy, or as in '%d/%m/%Y %H:%M'."),
    Option("--timezone", "ZONE", "Of times that give none, such as Europe/Berlin.  [default: UTC]"),
    Option(
        "--keep-field --keep-column keep_field",
        "NAME",
        "Column or field that a message's records repeat. Repeatable.",
        multiple=True,
    ),
    Option("--missing", "CODE", "A code for no reading, such as -999. Repeatable.", multiple=True),
)
_FILES = (
    Option("--chars", None, "Each character is an observation."),
    Option("--encoding", "NAME", "Encoding of the input.", default="utf-8"),
    Option("--format", INPUT_FORMATS, "Form of the input, if it cannot be told.", default="auto"),
    Option("--header/--no-header", None, "Whether a table names its columns.", default=None),
    Option("--sheet", "NAME", "The sheet to read, in a workbook with several."),
    Option("--decimal", (".", ","), "The decimal mark, where a comma could also be a separator."),
)
_LABELS = (
    Option("--label-column --label-field", "NAME", "Column or field of the true state."),
    Option("--split-on-blank", None, "A blank line ends a sequence."),
)

#: For commands that take payloads but no files.
field_options = option_group("fields", *_FIELDS)
#: The keys are those of `ReadOptions`.
reader_options = option_group("reading", *_FIELDS, *_FILES)
labelled_reader_options = option_group("reading", *_FIELDS, *_FILES, *_LABELS)
topic_options = option_group(
    "topics",
    Option(
        "--topic filters",
        "FILTER",
        "Which topics of a capture are input; wildcard levels name the stream. Repeatable.",
        multiple=True,
    ),
    Option("--name", "NAME", "The first level of the daemon's topics.", default="streamhmm"),
)


def _record_types(_: click.Context, __: click.Parameter, text: str | None) -> Any:
    try:
        return None if text is None else chosen_types(text)
    except ModelError as error:
        raise click.BadParameter(str(error)) from None


#: Gives the command `only`: a tuple of record types, or None without the flag.
only_option = Option(
    "--only", "TYPES", f"Only these records, of {','.join(RECORD_TYPES)}.", callback=_record_types
)
style_option = Option(
    "--output style", ("jsonl", "csv", "table"), "[default: a table on a terminal, otherwise jsonl]"
)
files_argument = click.argument("files", nargs=-1, metavar="[FILE]...", type=FILE)


def summary_style_option(help: str) -> Option:
    return Option("--output style", ("table", "jsonl"), help, default="table")


def output_style(style: str | None) -> str:
    return style or ("table" if sys.stdout.isatty() else "jsonl")


def _warn(message: str) -> None:
    logs.logger().warning(message)


def load_model(name: str, overrides: Group | None = None) -> "HMM":
    """The HMM that a command was given, with the flags applied to it."""
    from streamhmm.model import load_hmm

    logs.announce_compiling()
    return jobs.Overrides(**overrides or {}).applied_to(load_hmm(name), _warn)


def load_models(name: str, overrides: Group) -> "dict[str, HMM]":
    """A folder's models by the stream that each serves, or one HMM as the default."""
    from streamhmm.model import folder

    logs.announce_compiling()
    overridden = jobs.Overrides(**overrides).applied_to
    return {stream: overridden(model, _warn) for stream, model in folder.load_models(name).items()}


def is_folder(name: str) -> bool:
    from streamhmm.model.loading import model_path

    return model_path(name).is_dir()


def load_any(name: str, overrides: "jobs.Overrides") -> "HMM | MarkovChain | dict[str, HMM]":
    """An HMM, a chain, or a folder's models by the stream that each serves."""
    from streamhmm.model import HMM, load

    logs.announce_compiling()
    if is_folder(name):
        return load_models(name, vars(overrides))
    model: HMM | MarkovChain = load(name)
    return overrides.applied_to(model, _warn) if isinstance(model, HMM) else model


def engine_options(
    decoding: Group, reading: Group, only: tuple[str, ...] | None, **others: Any
) -> Options:
    """`reading` is the group of `reader_options` or of `field_options`."""
    read = readers.ReadOptions(**reading).for_engine
    return Options(**USUAL_OPTIONS | decoding | read | others, only=chosen_types(only))


def capture_topics(name: str, filters: tuple[str, ...]) -> "CaptureTopics":
    from streamhmm.recording.capture import CaptureTopics

    @functools.cache
    def routing() -> Any:  # Only a capture should pay for importing the MQTT client.
        from streamhmm.daemon.mqtt.publisher import capture_route

        return capture_route(name, filters)

    return CaptureTopics(lambda topic: routing()(topic), chosen=bool(filters))
