"""What `replay`, `report` and `flink` share: opening the logs for an engine."""

from typing import TYPE_CHECKING

import click

from streamhmm import engine, jobs
from streamhmm.cli.logs import announce_compiling
from streamhmm.cli.options import FILE, Group, capture_topics, load_model
from streamhmm.cli.reading import TERMINAL, open_reader

if TYPE_CHECKING:
    from streamhmm.readers import Reader
    from streamhmm.recording.replay import Replay

RECORDED = "recorded"

logs_argument = click.argument("logs", nargs=-1, metavar="[LOG]...", type=FILE)


def open_replay(
    model: str,
    logs: tuple[str, ...],
    decoding: Group,
    alerting: Group,
    reading: Group,
    topics: Group,
    afresh: bool,
    only: tuple[str, ...] | None = None,
) -> tuple["engine.Engine", "Replay", "Reader"]:
    from streamhmm.recording.replay import Replay, recorded_model

    if model == RECORDED:
        announce_compiling()
        hmm = recorded_model(logs[0] if logs else "-", reading["encoding"])
        hmm = jobs.AlertOptions(**alerting).applied_to(hmm)
    else:
        hmm = load_model(model, alerting)
    reader = open_reader(logs, reading, hmm.emission)
    given = {name: value for name, value in decoding.items() if _was_given(name)}
    given |= reader.options.for_engine | ({} if only is None else {"only": only})
    replay = Replay(reader, hmm, given, capture_topics(**topics), TERMINAL.warning, afresh)
    return engine.Engine(hmm, replay.options), replay, reader


def _was_given(parameter: str) -> bool:
    source = click.get_current_context().get_parameter_source(parameter)
    return source is not click.core.ParameterSource.DEFAULT
