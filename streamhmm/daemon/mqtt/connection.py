"""Where the broker is and how to reach it, for the daemon and for the commands that feed it."""

import re
import socket
import ssl
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion

from streamhmm.base.errors import StreamHMMError

_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}
_PROTOCOLS = {"5": MQTTProtocolVersion.MQTTv5, "3.1.1": MQTTProtocolVersion.MQTTv311}

# Without it a QoS 1 round trip waits 40 ms for a delayed TCP acknowledgement.
NO_DELAY = (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


@dataclass(frozen=True)
class Connection:
    """Checked when made, so that a mistake is an error at once rather than a reconnect loop."""

    #: Its query may hold a secret, so show `address` instead.
    broker: str = field(default="mqtt://localhost:1883", repr=False)
    mqtt_version: str = "auto"
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    keepalive: int = 30
    #: "mosquitto", "other", or "auto" to find out.
    broker_kind: str = "auto"

    def __post_init__(self) -> None:
        # Checked first, and the address is not repeated, because it may hold a password.
        if "@" in self.broker:
            raise StreamHMMError(
                "keep credentials out of the broker's address: use --username, with "
                "--password-file or the STREAMHMM_PASSWORD environment variable"
            )
        try:
            valid = self._url.scheme in _DEFAULT_PORTS and self.host.encode("idna") and self.port
        except ValueError:
            valid = False
        if not valid:
            raise StreamHMMError(
                f"{self.address!r} is not a broker's address: write mqtt://HOST:PORT, "
                "or start it with mqtts://, ws:// or wss://"
            )
        if self.password is not None and self.username is None:
            raise StreamHMMError("a password needs --username too")
        if self.key_file and not self.cert_file:
            raise StreamHMMError("--key-file needs --cert-file too")
        if self.tls_context is None and (self.ca_file or self.cert_file):
            raise StreamHMMError(
                f"certificates were given, but {self.address} is not encrypted: "
                "start the address with mqtts:// or wss://"
            )

    @cached_property
    def _url(self) -> SplitResult:
        return urlsplit(self.broker if "://" in self.broker else f"mqtt://{self.broker}")

    @property
    def address(self) -> str:
        return re.split("[?#]", self.broker)[0]

    @property
    def host(self) -> str:
        return self._url.hostname or ""

    @property
    def port(self) -> int:
        return _DEFAULT_PORTS[self._url.scheme] if self._url.port is None else self._url.port

    @property
    def versions(self) -> tuple[str, ...]:
        """Those that may be spoken, the best first."""
        return tuple(_PROTOCOLS) if self.mqtt_version == "auto" else (self.mqtt_version,)

    @property
    def protocol(self) -> MQTTProtocolVersion:
        return _PROTOCOLS[self.versions[0]]

    def client(self, version: str, client_id: str = "", **options: Any) -> paho.Client:
        """Good for one connection, so that paho never sends anything again unasked."""
        client = paho.Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            protocol=_PROTOCOLS[version],
            transport="websockets" if self._url.scheme in ("ws", "wss") else "tcp",
            reconnect_on_failure=False,
            **options,
        )
        client.max_inflight_messages_set(0)  # Its user keeps count.
        client.username_pw_set(self.username, self.password)
        query = self._url.query and f"?{self._url.query}"
        client.ws_set_options((self._url.path or "/mqtt") + query)
        if self.tls_context is not None:
            client.tls_set_context(self.tls_context)
        return client

    def connect(self, client: Any, **options: Any) -> None:
        client.connect(self.host, self.port, self.keepalive, **options)
        # A duplicate, because paho's WebSocket wrapper takes no socket options.
        with socket.socket(fileno=socket.dup(client.socket().fileno())) as duplicate:
            duplicate.setsockopt(*NO_DELAY)

    @cached_property
    def tls_context(self) -> ssl.SSLContext | None:
        """Always verifies the broker's certificate and name."""
        if self._url.scheme not in ("mqtts", "wss"):
            return None
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                # The empty password makes an encrypted key an error instead of a prompt.
                context.load_cert_chain(self.cert_file, self.key_file, password="")
        except OSError as error:
            files = ", ".join(str(f) for f in (self.ca_file, self.cert_file, self.key_file) if f)
            raise StreamHMMError(
                f"cannot load the certificates in {files}: {error}. They must be PEM files, "
                "and the key unencrypted"
            ) from error
        return context
