"""`streamhmm serve`"""

import contextlib
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

import click

from streamhmm.base.durations import duration_text
from streamhmm.base.errors import StreamHMMError
from streamhmm.cli import logs, options
from streamhmm.cli.broker_options import broker_options
from streamhmm.cli.config_file import config_option
from streamhmm.cli.options import POSITIVE, WHOLE, Option
from streamhmm.cli.routes import Routes
from streamhmm.engine.options import USUAL_REORDER

if TYPE_CHECKING:
    from streamhmm.daemon.mqtt import Connection
    from streamhmm.history.limits import Limits

_MEGABYTE = 1 << 20
_SIZE = click.FloatRange(0, 1e9, min_open=True)
_SECONDS = click.FloatRange(min=0)
_FILE = click.Path(dir_okay=False, path_type=Path)
_FOLDER = click.Path(file_okay=False, path_type=Path)


class _Rereadable(click.Command):
    """Keeps its arguments, so that a reload can weigh them against the configuration again."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.obj = list(args)
        return super().parse_args(ctx, args)


def _history_limits(_: click.Context, __: click.Parameter, text: str) -> "Limits | None":
    from streamhmm.history.limits import Limits

    try:
        return Limits.read(text)
    except StreamHMMError as error:
        raise click.BadParameter(str(error)) from None


def _http_address(_: click.Context, __: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    try:
        address = urlsplit(f"//:{text}" if text.isdigit() else f"//{text.removeprefix('http://')}")
        if address.port is not None:
            return address.hostname or "127.0.0.1", address.port
    except ValueError:
        pass
    raise click.BadParameter("give a PORT, or HOST:PORT")


def _webhook_url(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    if text is None:
        return None
    with contextlib.suppress(ValueError):
        url = urlsplit(text := text.strip())
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return text
    raise click.BadParameter("give a whole URL, which begins with https:// or http://")


@click.command(
    cls=_Rereadable, context_settings={"auto_envvar_prefix": "STREAMHMM", "show_default": True}
)
@click.argument("model", envvar="STREAMHMM_MODEL", required=False)
@config_option
@broker_options("The broker:", default="mqtt://localhost:1883")
@Option("--client-id", "ID", "[default: made once, and kept in the store]")
@Option("--topic", "FILTER", "Input. Repeatable.  [default: NAME/in/#]", multiple=True)
@Option("--name", "NAME", "What the topics begin with.", default="streamhmm")
@Option("--instance", "WORD", "Tells apart daemons that share a name.")
@Option("--state", "DIR", "The store's folder.  [default: in the platform's own]", type=_FOLDER)
@options.decoder_options
@options.model_options
@options.field_options
@options.only_option
@Option("--posterior-qos", "QOS", "QoS of posteriors.", type=click.IntRange(0, 1), default=0)
@Option(
    "--max-packet-size",
    "BYTES",
    "The broker's limit, if it does not announce it. Longer lists of records are split.",
    type=click.IntRange(min=256),
)
@Option("--home-assistant", None, "Announce each stream to Home Assistant.")
@Option("--discovery-prefix", "TOPIC", "Home Assistant's prefix.", default="homeassistant")
@Option(
    "--http",
    "[HOST:]PORT",
    "Serve the live page, /metrics and /healthz, on loopback unless HOST is given.",
    callback=_http_address,
)
@Option("--http-host", "NAME", "A proxy's host, to accept on loopback. Repeatable.", multiple=True)
@Option("--webhook", "URL", "Post each alert and its end here, as JSON.", callback=_webhook_url)
@Option("--webhook-text", None, "Add to each post the `text` that chats show.")
@Option(
    "--history",
    "TIME,SIZE",
    "How long observations are kept, and how much disk all history may take; or `off`.",
    default="7d,1GB",
    callback=_history_limits,
)
@Option("--record", "FILE", "Log the input for `streamhmm replay`.", type=_FILE)
@Option("--record-size", "MB", "Size of each part.", type=_SIZE, default=256)
@Option("--record-keep", "N", "Old parts.  [default: all]", type=WHOLE)
@Option("--max-streams", "N", "Further streams are rejected.", type=POSITIVE, default=1_000_000)
@Option("--expire", "TIME", "Forget a stream this long without input.", type=options.DURATION)
@Option(
    "--reorder",
    "TIME",
    "How long to wait for a missing `seq`.",
    type=options.DURATION,
    default=duration_text(USUAL_REORDER),
)
@Option("--no-model-check", None, "Go on even if a new model rejects nearly all input.")
@Option("--memory", "MB", "For streams. The rest wait on disk.", type=_SIZE, default=64)
@Option("--idle", "SECONDS", "A stream idle this long waits on disk.", type=_SECONDS, default=600)
@Option(
    "--warn-silence",
    "SECONDS",
    "Report a filter that has brought nothing this long after subscribing. 0 for never.",
    type=_SECONDS,
    default=60,
)
@Option("--log-level", logs.LEVELS, "The least that is logged.", default="info")
@Option("--log-format", logs.FORMATS, "auto is JSON, except on a terminal.", default="auto")
@click.pass_context
def command(context: click.Context, /, connection: "Connection", **given: Any) -> None:
    """Decode observations from an MQTT broker, counting each exactly once, and publish the records.

    MODEL may be a folder, in which NAME.toml serves the stream NAME and default.toml the rest.
    Every flag can also be an environment variable (STREAMHMM_LAG) or a key of --config; flags
    come first and the file last. SIGTERM stops cleanly, and SIGHUP reloads the model.
    """
    logs.configure(given["log_level"], given["log_format"])
    from streamhmm.daemon.mqtt import Topics

    discovery = given["discovery_prefix"] if given["home_assistant"] else None
    routes = Routes(context, given)
    topics = Topics(given["name"], given["instance"], routes.filters, discovery)

    from streamhmm.daemon.mqtt.settings import MqttSettings
    from streamhmm.daemon.mqtt.transport import mqtt_transport
    from streamhmm.daemon.service import serve
    from streamhmm.daemon.settings import Settings

    settings = Settings(
        load=routes.load,
        state=given["state"] or _default_state(given["name"], given["instance"]),
        http=given["http"],
        http_hosts=given["http_host"],
        webhook=given["webhook"],
        webhook_text=given["webhook_text"],
        history=given["history"],
        record=given["record"],
        record_bytes=int(given["record_size"] * _MEGABYTE) or 1,
        record_keep=given["record_keep"],
        memory_bytes=int(given["memory"] * _MEGABYTE),
        idle_seconds=given["idle"],
        silence_seconds=given["warn_silence"],
        model_check=not given["no_model_check"],
    )
    mqtt = MqttSettings(
        connection,
        topics,
        client_id=given["client_id"],
        posterior_qos=given["posterior_qos"],
        max_packet_bytes=given["max_packet_size"],
        silence_seconds=given["warn_silence"],
    )
    serve(settings, partial(mqtt_transport, mqtt))


def _default_state(name: str, instance: str | None) -> Path:
    from platformdirs import user_state_path

    words = [name] if instance is None else [name, instance]
    return user_state_path("streamhmm") / "+".join(quote(word, safe="") for word in words)
