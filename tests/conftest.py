import contextlib

import pytest

from tests.support.broker import Broker
from tests.support.daemon import Daemon


@pytest.fixture
def start_broker(tmp_path_factory):
    """Starts a Mosquitto with the given settings, and stops it after the test."""
    with contextlib.ExitStack() as brokers:
        yield lambda **settings: brokers.enter_context(
            Broker(tmp_path_factory.mktemp("broker"), **settings)
        )


@pytest.fixture
def broker(start_broker):
    return start_broker()


@pytest.fixture
def serve(tmp_path_factory):
    """Starts a daemon on a broker or a URL, and returns it once online, unless `wait` is false."""
    daemons = []

    def start(broker, *arguments, wait=True, folder=None, **settings):
        url = broker if isinstance(broker, str) else broker.url
        folder = folder or tmp_path_factory.mktemp("daemon")
        daemons.append(Daemon(url, folder, *arguments, **settings))
        return daemons[-1].start(wait)

    yield start
    for daemon in daemons:
        daemon.kill()
