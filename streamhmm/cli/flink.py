"""`streamhmm flink`."""

from pathlib import Path
from typing import Any

import click

from streamhmm.base.errors import StreamHMMError
from streamhmm.cli import options
from streamhmm.cli.logs import logger
from streamhmm.cli.options import Option
from streamhmm.cli.reading import finish, show_progress
from streamhmm.cli.replaying import afresh_option, no_flush_option, open_replay

_TASKS = click.IntRange(1, 128)


@click.command("flink")
@click.argument("model")
@click.argument("logs", metavar="INPUT", type=click.Path(exists=True, path_type=Path))
@click.argument("output", type=click.Path(file_okay=False, path_type=Path))
@Option("--parallelism", "N", "Tasks that decode.  [default: the cluster's, or 1]", type=_TASKS)
@Option("--resume", None, "Go on with the unfinished job in OUTPUT.")
@no_flush_option
@options.only_option
@Option("-D settings", "KEY=VALUE", "A Flink setting. Repeatable.", multiple=True)
@afresh_option
@options.topic_options
@options.decoder_options
@options.model_options
@options.reader_options
def command(
    model: str,
    logs: Path,
    output: Path,
    parallelism: int | None,
    resume: bool,
    no_flush: bool,
    settings: tuple[str, ...],
    afresh: bool,
    **groups: Any,
) -> None:
    """Decode a folder of logs on Apache Flink, giving the same records as `replay`.

    INPUT is a log, or a folder whose files are one continuing log in the order of their names.
    OUTPUT is a new folder, which gets one JSON Lines file for each task. The cluster is a local
    one, bound to loopback, unless the command is submitted with `flink run`.

    \b
        streamhmm flink casino logs/ records/ --parallelism 2
    """
    if wrong := [setting for setting in settings if "=" not in setting]:
        raise click.BadParameter(f"{wrong[0]!r} is not KEY=VALUE", param_hint="-D")

    from streamhmm.flink.job import FolderJob, logs_in

    job = FolderJob(output)
    if resume and not job.unfinished:
        raise StreamHMMError(f"{output} holds no unfinished job: leave out --resume")
    if not resume and job.unfinished:
        raise StreamHMMError(f"{output} holds an unfinished job: give --resume, or another folder")
    if not resume and output.exists() and set(job.output.iterdir()) - {job.work}:
        raise StreamHMMError(f"{output} is not empty: name a new folder for the records")

    fleet, replay, reader = open_replay(model, logs_in(logs), groups, afresh)
    env = job.environment(parallelism, dict(setting.split("=", 1) for setting in settings))
    if not resume:
        with show_progress(reader):
            job.stage(replay, fleet.configuration)
    job.attach(job.source(env), fleet.configuration, flush=not no_flush)
    logger().info("running on Flink", parallelism=env.get_parallelism())
    try:
        rejected = job.run(env)
    except KeyboardInterrupt:
        logger().info("stopped: give --resume to go on from the last checkpoint")
        raise
    finish(rejected)
