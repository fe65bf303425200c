import contextlib

import pytest

from tests.support.broker import Broker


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
