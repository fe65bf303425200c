"""`streamhmm demo`."""

import importlib.util

import click

from streamhmm.base.errors import StreamHMMError
from streamhmm.cli import logs


@click.command()
@click.option(
    "--duration",
    type=click.FloatRange(min=0, min_open=True),
    metavar="SECONDS",
    help="End by itself, this long after the tables open.",
)
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    metavar="PORT",
    help="The page's port.  [default: a free one]",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, metavar="N", help="Other rolls.")
def command(duration: float | None, port: int | None, seed: int) -> None:
    """Watch a simulated casino, in the terminal and on the live page.

    Runs a broker, twelve dice tables of which three cheat, two roulette wheels of which one is
    biased, and the daemon, all on loopback.
    """
    if importlib.util.find_spec("amqtt") is None:
        raise StreamHMMError("the demo needs its broker: pip install 'streamhmm[demo]'")
    logs.configure("error", "readable")
    click.echo("Starting a broker and the daemon. The first run also compiles, for a few seconds.")

    from streamhmm.daemon.mqtt.demo import run_demo

    run_demo(duration, port, seed)
