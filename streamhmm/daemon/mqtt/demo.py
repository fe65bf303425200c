"""A casino to watch. Broker, tables and daemon share one process, so none can be left behind."""

import asyncio
import contextlib
import functools
import itertools
import logging
import os
import signal
import socket
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import paho.mqtt.client as paho
from amqtt.broker import Broker
from rich.console import Console

from streamhmm.daemon.mqtt.connection import Connection
from streamhmm.daemon.mqtt.publisher import FeedMessage, Publisher
from streamhmm.daemon.mqtt.settings import MqttSettings
from streamhmm.daemon.mqtt.topics import Topics, input_topic
from streamhmm.daemon.mqtt.transport import mqtt_transport
from streamhmm.daemon.service import serve
from streamhmm.daemon.settings import Settings
from streamhmm.engine import Options
from streamhmm.engine.configuration import Configuration
from streamhmm.model import load_hmm

_LOOPBACK = "127.0.0.1"


class Game(NamedTuple):
    model: str
    #: What is played with, and what one round is called.
    device: str
    round: str
    outcomes: range


_DICE, _ROULETTE = (
    Game("casino", "die", "roll", range(1, 7)),
    Game("roulette", "wheel", "spin", range(37)),
)
_TABLES = {f"table-{n}": _DICE for n in range(1, 13)} | {f"wheel-{n}": _ROULETTE for n in (1, 2)}
_ROLLS_A_MESSAGE = 5
_MESSAGES_A_SECOND = 4
_NIGHT = 2000  # rolls, after which the cheats repeat their tricks


class Cheat(NamedTuple):
    outcome: int
    share: float
    rolls: range


_CHEATS = {
    "table-3": Cheat(6, 0.5, range(40, 160)),
    "table-7": Cheat(6, 0.5, range(330, 900)),
    "table-10": Cheat(5, 0.3, range(1200)),  # The model knows only a die that favours sixes.
    "wheel-2": Cheat(17, 0.15, range(120, 1500)),
}


def run_demo(duration: float | None, port: int | None, seed: int) -> None:
    """Returns after `duration`, SIGINT, SIGTERM or SIGHUP."""
    logging.getLogger("amqtt").setLevel(logging.CRITICAL)
    logging.getLogger("transitions").setLevel(logging.CRITICAL)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # until the daemon takes it over
    broker_port, page_port = _free_ports()
    page = (_LOOPBACK, port or page_port)
    connection = Connection(f"mqtt://{_LOOPBACK}:{broker_port}", mqtt_version="3.1.1")
    casino = _Casino(connection, "http://{}:{}/".format(*page), duration, seed)
    with (
        tempfile.TemporaryDirectory(prefix="streamhmm-demo-") as state,
        ThreadPoolExecutor() as thread,
    ):
        running = thread.submit(asyncio.run, casino.run())
        try:
            casino.listening.wait()
            if not running.done():
                connect = functools.partial(mqtt_transport, MqttSettings(connection))
                serve(Settings(casino.load, Path(state), http=page), connect)
        finally:
            casino.closing.set()
        running.result()
    casino.sum_up()


def _free_ports() -> tuple[int, int]:
    with socket.create_server((_LOOPBACK, 0)) as one, socket.create_server((_LOOPBACK, 0)) as other:
        return one.getsockname()[1], other.getsockname()[1]


class _Casino:
    """Everything but the daemon, on a thread of its own."""

    def __init__(
        self, connection: Connection, page: str, duration: float | None, seed: int
    ) -> None:
        self.listening = threading.Event()
        self.closing = threading.Event()
        self._online = threading.Event()
        self._connection = connection
        self._page = page
        self._duration = duration
        self._random = np.random.default_rng(seed)
        self._console = Console(highlight=False, soft_wrap=True)
        self._alerted: dict[str, None] = {}
        self._loaded = False

    def load(self) -> Configuration:
        if self._loaded:  # The daemon reloads on SIGHUP, which here means a closed terminal.
            self._stop_daemon()
        self._loaded = True
        models = {game: load_hmm(game.model) for game in (_DICE, _ROULETTE)}
        return Configuration.of({name: models[game] for name, game in _TABLES.items()}, Options())

    async def run(self) -> None:
        try:
            listener = {"type": "tcp", "bind": f"{_LOOPBACK}:{self._connection.port}"}
            anyone = "amqtt.plugins.authentication.AnonymousAuthPlugin"
            broker = Broker({"listeners": {"default": listener}, "plugins": {anyone: {}}})
            await broker.start()
        finally:
            self.listening.set()
        try:
            await asyncio.to_thread(self._evening)
        finally:
            self._stop_daemon()
            await asyncio.to_thread(self.closing.wait)
            await broker.shutdown()

    def sum_up(self) -> None:
        verdict = ", ".join(self._alerted) or "none"
        self._console.print(f"\nStopped. Tables that raised an alert: {verdict}.")

    def _stop_daemon(self) -> None:
        if not self.closing.is_set():
            os.kill(os.getpid(), signal.SIGTERM)

    def _evening(self) -> None:
        topics = Topics()
        with contextlib.closing(Publisher(self._connection)) as tables:
            tables.client.message_callback_add(topics.status, lambda *_: self._online.set())
            tables.client.on_message = self._announce
            tables.client.subscribe([(topics.status, 1), (f"{topics.name}/out/+/alert", 1)])
            while not self._online.wait(0.1):
                if self.closing.is_set():
                    return
            self._console.print(
                f"\nThe live page: [bold]{self._page}[/]\n"
                f"Dice tables and roulette wheels publish to {self._connection.broker}. "
                "The daemon is not told which of them cheat. Ctrl-C ends the demo.\n"
            )
            tables.feed(self._rolls())

    def _rolls(self) -> Iterator[FeedMessage]:
        for turn in itertools.count():
            at, first = turn / _MESSAGES_A_SECOND, turn * _ROLLS_A_MESSAGE
            if self.closing.is_set() or at > (self._duration or at):
                return
            for table, game in _TABLES.items():
                chances = self._chances(table, first)
                rolls = self._random.choice(game.outcomes, _ROLLS_A_MESSAGE, p=chances)
                yield FeedMessage(input_topic(table), msgspec.json.encode(rolls.tolist()), at)

    def _chances(self, table: str, t: int) -> list[float]:
        """Of each outcome at round `t`. Lets the onlooker in on each swap."""
        game, cheat, place = _TABLES[table], _CHEATS.get(table), t % _NIGHT
        if cheat and place in (cheat.rolls.start, cheat.rolls.stop):
            trick = f"a {game.device} that shows {cheat.outcome} {cheat.share:.0%} of the time"
            device = trick if place in cheat.rolls else f"a fair {game.device}"
            self._say("dim", "secret", table, t, f"swaps in {device}")
        count = len(game.outcomes)
        if cheat is None or place not in cheat.rolls:
            return [1 / count] * count
        others = (1 - cheat.share) / (count - 1)
        return [cheat.share if each == cheat.outcome else others for each in game.outcomes]

    def _announce(self, _client: object, _data: object, message: paho.MQTTMessage) -> None:
        for record in msgspec.json.decode(message.payload):
            table, t = record["stream"], record["t"]
            if record["type"] == "alert":
                self._alerted[table] = None
                since = f"since {_TABLES[table].round} {record['since']}"
                self._say("bold red", "ALERT", table, t, f"{record['reason']}, {since}")
            else:
                self._say("green", "ended", table, t, "the alert is over")

    def _say(self, style: str, word: str, table: str, t: int, text: str) -> None:
        line = f"{word:<7}{table:<9} {_TABLES[table].round} {t:<5} {text}"
        self._console.print(line, style=style, markup=False)
