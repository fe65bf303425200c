"""A Flink environment set up for the operator."""

import os
import shutil
import sys
from collections.abc import Mapping
from typing import Any

from pyflink.common import Configuration
from pyflink.datastream import StreamExecutionEnvironment
from pyflink.java_gateway import get_gateway
from pyflink.pyflink_gateway_server import find_java_executable

from streamhmm.base.errors import StreamHMMError

_SETTINGS = {
    # Batch mode sorts by key, and would lose each stream's order.
    "execution.runtime-mode": "STREAMING",
    # Each bundle ends with a call to Flink for each shard's state, so bundles must be large.
    "python.fn-execution.bundle.size": "100000",
}
_LOCAL_SETTINGS = {
    "jobmanager.bind-host": "localhost",
    "taskmanager.bind-host": "localhost",
    "taskmanager.host": "localhost",
    "rest.bind-address": "localhost",
    "python.executable": sys.executable,
}


def environment(
    parallelism: int | None = None, settings: Mapping[str, str] | None = None
) -> StreamExecutionEnvironment:
    """The cluster that `flink run` was given, or else a local one that binds only to loopback."""
    local = "PYFLINK_GATEWAY_PORT" not in os.environ
    if local and shutil.which(find_java_executable()) is None:
        raise StreamHMMError(
            "Flink needs Java 17, which was not found: install it (on Debian or Ubuntu, "
            "`apt install openjdk-17-jre-headless`) or set JAVA_HOME"
        )
    if local:
        _bind_to_loopback()
    # PyFlink's local default runs all workers under one interpreter lock, and listens for them on
    # every interface.
    os.environ["_python_worker_execution_mode"] = "process"  # noqa: SIM112
    configuration = Configuration()
    usual = _SETTINGS | _LOCAL_SETTINGS if local else _SETTINGS
    for key, value in {**usual, **(settings or {})}.items():
        configuration.set_string(key, value)
    env = StreamExecutionEnvironment.get_execution_environment(configuration)
    if parallelism is not None:
        env.set_parallelism(parallelism)
    return env


def _bind_to_loopback() -> None:
    """Makes "any address" mean loopback in the Java process that PyFlink starts for us.

    Flink talks to each Python worker through four servers without authentication, which listen on
    any address whatever the settings say.
    """

    def opened(java_class: Any, name: str) -> Any:
        field = java_class.getDeclaredField(name)
        field.setAccessible(True)
        return field

    jvm = get_gateway().jvm
    addresses = opened(jvm.java.lang.Class.forName("java.net.InetAddress"), "impl").get(None)
    loopback = jvm.java.net.InetAddress.getLoopbackAddress()
    opened(addresses.getClass(), "anyLocalAddress").set(addresses, loopback)
