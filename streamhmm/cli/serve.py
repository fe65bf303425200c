"""`streamhmm serve`"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

import click

from streamhmm.base.errors import StreamHMMError
from streamhmm.cli import logs, options
from streamhmm.cli.broker_options import broker_options
from streamhmm.cli.config_file import use_config
from streamhmm.engine.options import Options

if TYPE_CHECKING:
    from streamhmm.daemon.mqtt import Connection
    from streamhmm.model import HMM

_MEGABYTE = 1 << 20
_SIZE = click.FloatRange(0, 1e9, min_open=True)


class _Rereadable(click.Command):
    """Keeps its arguments, so that a reload can weigh them against the configuration again."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.obj = list(args)
        return super().parse_args(ctx, args)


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


@click.command(
    cls=_Rereadable, context_settings={"auto_envvar_prefix": "STREAMHMM", "show_default": True}
)
@click.argument("model", envvar="STREAMHMM_MODEL")
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    envvar="STREAMHMM_CONFIG",
    is_eager=True,
    expose_value=False,
    callback=use_config,
    help="A TOML file whose keys are these flags, and `model`.",
)
@broker_options("The broker:", default="mqtt://localhost:1883")
@click.option("--client-id", metavar="ID", help="[default: made once, and kept in the store]")
@click.option(
    "--topic", multiple=True, metavar="FILTER", help="Input. Repeatable.  [default: NAME/in/#]"
)
@click.option("--name", default="streamhmm", metavar="NAME", help="What the topics begin with.")
@click.option("--instance", metavar="WORD", help="Tells apart daemons that share a name.")
@click.option(
    "--state",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where the store is kept.  [default: in the platform's state folder]",
)
@options.decoder_options
@options.alert_options
@options.field_options
@options.only_option
@click.option("--posterior-qos", type=click.IntRange(0, 1), default=0, help="QoS of posteriors.")
@click.option(
    "--max-packet-size",
    type=click.IntRange(min=256),
    metavar="BYTES",
    help="The broker's limit, if it does not announce it. Longer lists of records are split.",
)
@click.option("--home-assistant", is_flag=True, help="Announce each stream to Home Assistant.")
@click.option(
    "--discovery-prefix", default="homeassistant", metavar="TOPIC", help="Home Assistant's prefix."
)
@click.option(
    "--http",
    metavar="[HOST:]PORT",
    callback=_http_address,
    help="Serve the live page, /metrics and /healthz, on loopback unless HOST is given.",
)
@click.option(
    "--record",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Log the input for `streamhmm replay`.",
)
@click.option("--record-size", type=_SIZE, default=256, metavar="MB", help="Size of each part.")
@click.option(
    "--record-keep", type=click.IntRange(min=0), metavar="N", help="Old parts.  [default: all]"
)
@click.option(
    "--max-streams",
    type=click.IntRange(min=1),
    default=1_000_000,
    metavar="N",
    help="Input for further streams is rejected.",
)
@click.option(
    "--memory", type=_SIZE, default=64, metavar="MB", help="For streams. The rest wait on disk."
)
@click.option(
    "--idle",
    type=click.FloatRange(min=0),
    default=600,
    metavar="SECONDS",
    help="A stream this long without input leaves memory, and keeps its state.",
)
@click.option(
    "--warn-silence",
    type=click.FloatRange(min=0),
    default=60,
    metavar="SECONDS",
    help="Report a filter that has brought nothing this long after subscribing. 0 for never.",
)
@click.option("--log-level", type=click.Choice(logs.LEVELS), default="info")
@click.option("--log-format", type=click.Choice(logs.FORMATS), default="auto")
@click.pass_context
def command(context: click.Context, /, connection: "Connection", **given: Any) -> None:
    """Decode observations from an MQTT broker, counting each exactly once, and publish the records.

    Every flag can also be an environment variable (STREAMHMM_LAG) or a key of --config; flags
    come first and the file last. SIGTERM stops cleanly, and SIGHUP reloads the model.
    """
    logs.configure(given["log_level"], given["log_format"])
    from streamhmm.daemon.mqtt import Topics

    discovery = given["discovery_prefix"] if given["home_assistant"] else None
    topics = Topics(given["name"], given["instance"], given["topic"], discovery)

    from streamhmm.daemon.mqtt.settings import MqttSettings
    from streamhmm.daemon.mqtt.transport import mqtt_transport
    from streamhmm.daemon.service import serve
    from streamhmm.daemon.settings import Settings

    settings = Settings(
        load=lambda: _model_and_options(context.obj, given),
        state=given["state"] or _default_state(given["name"], given["instance"]),
        http=given["http"],
        record=given["record"],
        record_bytes=int(given["record_size"] * _MEGABYTE) or 1,
        record_keep=given["record_keep"],
        memory_bytes=int(given["memory"] * _MEGABYTE),
        idle_seconds=given["idle"],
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


def _model_and_options(arguments: list[str], first: dict[str, Any]) -> tuple["HMM", Options]:
    """Reads the flags, the configuration and the model afresh. `first` says what each group has."""
    try:
        given = command.make_context("serve", list(arguments)).params
    except click.ClickException as error:
        raise StreamHMMError(error.format_message()) from None
    decoding, fields, alerting = (
        {name: given[name] for name in first[group]} for group in ("decoding", "fields", "alerting")
    )
    chosen = options.engine_options(
        decoding, fields, given["only"], max_streams=given["max_streams"]
    )
    return options.load_model(given["model"], alerting), chosen
