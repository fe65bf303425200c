"""NATS and RabbitMQ, with their default behaviour, and every listener on loopback."""

import os
import signal
import subprocess
from pathlib import Path

from tests.support.broker import Server, free_port, program


class Nats(Server):
    ready = "Server is ready"

    def __init__(self, folder):
        super().__init__(folder)
        (self.folder / "nats.conf").write_text(
            f"""
            server_name: test
            listen: "127.0.0.1:-1"
            jetstream {{ store_dir: "{self.folder}" }}
            mqtt {{ listen: "127.0.0.1:{self.port}" }}
            """
        )
        self.command = [program("nats-server"), "--config", self.folder / "nats.conf"]


class RabbitMq(Server):
    """It has an Erlang port mapper of its own, since one that Erlang starts would outlive it."""

    ready = "Server startup complete"

    def __init__(self, folder):
        super().__init__(folder)
        (self.folder / "plugins").write_text("[rabbitmq_mqtt].\n")
        (self.folder / "rabbitmq.conf").write_text(
            "listeners.tcp = none\n"
            f"mqtt.listeners.tcp.1 = 127.0.0.1:{self.port}\n"
            "distribution.listener.interface = 127.0.0.1\n"
            "log.console = true\n"
        )
        self.command = [program("rabbitmq-server")]
        self.env = os.environ | {
            "HOME": str(self.folder),
            "ERL_CRASH_DUMP": str(self.folder / "crash.dump"),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(free_port()),
            "RABBITMQ_NODENAME": "test@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder / "logs"),
            # Without the busy waiting that would starve the daemon on a small machine.
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none +sbwtdcpu none +sbwtdio none",
        }
        self._mapper = None

    def start(self):
        epmd = Path(self.command[0]).with_name("epmd")
        self._mapper = subprocess.Popen([epmd], env=self.env)
        return super().start()

    def stop(self, how=signal.SIGTERM):
        super().stop(how)
        if self._mapper is not None:
            self._mapper.kill()
            self._mapper.wait()
