"""`streamhmm calibrate`."""

from pathlib import Path
from typing import Any

import click
import msgspec

from streamhmm import jobs
from streamhmm.base.wording import listing, printable
from streamhmm.cli import options
from streamhmm.cli.destinations import refuse_overwriting, require_model_destination, save_model
from streamhmm.cli.model_text import alert_remarks
from streamhmm.cli.options import Group, Option
from streamhmm.cli.reading import TERMINAL, finish, logs_from


@click.command("calibrate")
@click.argument("model")
@click.argument("files", nargs=-1, metavar="[LOG]...", type=options.FILE)
@Option("--out -o", "MODEL", "A folder if MODEL is one. [default: standard output]", default="-")
@options.model_options
@options.reader_options
@options.topic_options
@options.summary_style_option("The form of the summary.")
def command(
    model: str,
    files: tuple[str, ...],
    out: str,
    overrides: Group,
    reading: Group,
    topics: Group,
    style: str,
) -> None:
    """Set MODEL's alert by logs of normal running, allowing for their drift and tails.

    The normal states are --baseline, or the model's own, or else all. --out may be MODEL itself.

    \b
        streamhmm calibrate pump.toml quiet-week.csv -o pump.toml
    """
    from streamhmm.model.folder import file_name

    if overrides["no_alerts"]:
        raise click.UsageError("--no-alerts leaves nothing to calibrate")
    is_folder = options.is_folder(model)
    require_model_destination(out, is_folder)
    refuse_overwriting(out, *files or ("-",))
    overridden = jobs.Overrides(**overrides).applied_to
    # An earlier calibration is replaced, so its loss needs no warning.
    loaded = options.load_models(model, {})
    models = {name: overridden(each, lambda message: None) for name, each in loaded.items()}
    calibrated, rejected = jobs.calibrate_models(
        models, logs_from(files, reading, topics), TERMINAL
    )
    if unused := [name for name in models if name not in calibrated]:
        TERMINAL.warning(f"the logs have no stream for {listing(unused)}, which stay as they were")
    if is_folder:
        Path(out).mkdir(exist_ok=True)
    for name, each in (loaded | calibrated).items():
        path = str(Path(out, file_name(name))) if is_folder else out
        save_model(each, path)
        if name in calibrated:
            about = {"file": None if path == "-" else path} | (
                {"stream": name} if is_folder else {}
            )
            click.echo(_summary(jobs.outline(each), about, style), err=path == "-")
    finish(rejected)


def _summary(facts: dict[str, Any], about: dict[str, Any], style: str) -> str:
    if style == "jsonl":
        return msgspec.json.encode(
            {"type": "calibration", **about, "alert": facts["alert"]}
        ).decode()
    written = [f"Wrote {about['file']}"] if about["file"] else []
    return "\n".join(map(printable, [*alert_remarks(facts), *written]))
