"""The options of every command that connects to a broker."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from streamhmm.base.errors import StreamHMMError

Command = Callable[..., Any]

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_OPTIONS: dict[str, dict[str, Any]] = {
    "mqtt_version": {
        "type": click.Choice(["auto", "5", "3.1.1"]),
        "default": "auto",
        "help": "The MQTT version. auto is 5, or 3.1.1 if the broker lacks it.",
    },
    "broker_kind": {
        "type": click.Choice(["auto", "mosquitto", "other"]),
        "default": "auto",
        "help": "Only Mosquitto is trusted to count packet ids and to carry any topic.",
    },
    "username": {"metavar": "NAME", "help": "The name to give the broker."},
    "password_file": {
        "type": _FILE,
        "help": "A file that holds the password. STREAMHMM_PASSWORD may hold it instead.",
    },
    "ca_file": {"type": _FILE, "help": "Trust these certificates instead of the system's."},
    "cert_file": {"type": _FILE, "help": "A client certificate."},
    "key_file": {"type": _FILE, "help": "The client certificate's key."},
    "keepalive": {
        "type": click.IntRange(1, 65535),
        "default": 30,
        "metavar": "SECONDS",
        "help": "How long the connection may be silent before it is tested.",
    },
}


def _password(file: Path | None) -> str | None:
    from_environment = os.environ.get("STREAMHMM_PASSWORD") or None
    source = click.get_current_context().get_parameter_source("password_file")
    if file is None or (from_environment and source is click.core.ParameterSource.DEFAULT_MAP):
        return from_environment
    try:
        return file.read_text(encoding="utf-8-sig").rstrip("\n")
    except (OSError, UnicodeDecodeError) as error:
        raise StreamHMMError(f"cannot read {file} as a UTF-8 password file") from error


def broker_options(purpose: str, default: str | None = None) -> Callable[[Command], Command]:
    """Gives the command one argument, `connection`, which is None without `--broker`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def connect(*arguments: Any, broker: str | None, **options: Any) -> Any:
            settings = {name: options.pop(name) for name in _OPTIONS}
            connection = None
            if broker is not None:
                from streamhmm.daemon.mqtt.connection import Connection

                password = _password(settings.pop("password_file"))
                connection = Connection(broker, password=password, **settings)
            return command(*arguments, connection=connection, **options)

        for name, details in reversed(_OPTIONS.items()):
            flag, variable = f"--{name.replace('_', '-')}", f"STREAMHMM_{name.upper()}"
            click.option(flag, envvar=variable, show_default=True, **details)(connect)
        forms = "mqtt://HOST:PORT, or mqtts://, ws:// or wss://."
        return click.option(
            "--broker", metavar="URL", default=default, show_default=True, help=f"{purpose} {forms}"
        )(connect)

    return decorate
