"""What `replay` and `report` share: their arguments, and opening the logs."""

import functools
from typing import TYPE_CHECKING, Any

import click

from streamhmm.cli.logs import announce_compiling, logger
from streamhmm.cli.options import Group, load_model, option_group, with_alert

if TYPE_CHECKING:
    from streamhmm.engine import Engine
    from streamhmm.readers import Reader
    from streamhmm.recording.replay import Replay, Router

RECORDED = "recorded"

logs_argument = click.argument(
    "logs", nargs=-1, metavar="[LOG]...", type=click.Path(allow_dash=True, dir_okay=False)
)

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


def open_replay(
    model: str,
    logs: tuple[str, ...],
    decoding: Group,
    alerting: Group,
    reading: Group,
    topics: Group,
    afresh: bool,
    only: tuple[str, ...] | None = None,
) -> tuple["Engine", "Replay", "Reader"]:
    from streamhmm.cli.reading import open_reader
    from streamhmm.cli.writers import printable
    from streamhmm.engine import Engine, Fields
    from streamhmm.recording.replay import Replay, recorded_model

    if model == RECORDED:
        announce_compiling()
        hmm = with_alert(recorded_model(logs[0] if logs else "-", reading["encoding"]), **alerting)
    else:
        hmm = load_model(model, alerting)
    reader = open_reader(logs, reading, hmm.emission)
    given: dict[str, Any] = {name: value for name, value in decoding.items() if was_given(name)}
    if reader.options.fields != Fields():
        given["fields"] = reader.options.fields
    if reader.options.missing:
        given["missing"] = reader.options.missing
    if only is not None:
        given["only"] = only

    def notify(message: str) -> None:
        logger().warning(printable(message))

    route = _lazy_route(topics["name"], topics["filters"])
    replay = Replay(reader, hmm, given, route, notify, afresh, captures=bool(topics["filters"]))
    return Engine(hmm, replay.options), replay, reader


def was_given(parameter: str) -> bool:
    source = click.get_current_context().get_parameter_source(parameter)
    return source is not click.core.ParameterSource.DEFAULT


def _lazy_route(name: str, filters: tuple[str, ...]) -> "Router":
    """Only a capture should pay for importing the MQTT client."""

    @functools.cache
    def router() -> "Router":
        from streamhmm.daemon.mqtt.publisher import capture_route

        return capture_route(name, filters)

    return lambda topic: router()(topic)
