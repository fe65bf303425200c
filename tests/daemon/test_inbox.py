import contextlib
import random

import pytest

from streamhmm.daemon.mqtt import spool as spooling
from streamhmm.daemon.mqtt.inbox import Delivery, Inbox
from streamhmm.daemon.mqtt.topics import Route


@pytest.fixture
def spool(tmp_path):
    with contextlib.closing(spooling.Spool(tmp_path)) as opened:
        yield opened


def delivery(packet_id, verb=None, size=1):
    return Delivery("topic", Route(verb=verb), b"x" * size, packet_id)


def drain(inbox):
    batches = []
    while inbox:
        batches.append([each.packet_id for each in inbox.take()])
    return batches


def test_a_request_is_taken_alone_and_in_its_turn(spool):
    inbox = Inbox(spool)
    for packet_id, verb in enumerate([None, None, "flush", "flush", None], 1):
        inbox.put(delivery(packet_id, verb))
    assert drain(inbox) == [[1, 2], [3], [4], [5]]


def test_what_does_not_fit_in_memory_keeps_its_order(spool):
    generator, inbox, taken = random.Random(0), Inbox(spool, max_bytes=50_000), []
    sent = [delivery(number, size=generator.randrange(900)) for number in range(1, 5000)]
    for count, each in enumerate(sent, 1):
        inbox.put(each)
        if generator.random() < (0.02 if count % 2000 < 1000 else 0.5):
            taken += inbox.take(most=7)
        assert len(inbox) == count - len(taken)
    assert spool
    while inbox:
        taken += inbox.take()
    assert taken == sent


def test_after_an_overflow_nothing_may_overtake_what_the_broker_must_send_again(spool, monkeypatch):
    monkeypatch.setattr(spooling, "_MAX_BYTES", 0)
    inbox = Inbox(spool, max_bytes=3000)
    assert all(inbox.put(delivery(packet_id, size=1000)) for packet_id in range(1, 10))
    assert inbox.overflowed
    assert drain(inbox) == [[1, 2, 3]]
    inbox.put(delivery(10))
    assert not inbox
    inbox.disconnected()
    inbox.put(delivery(4))
    assert drain(inbox) == [[4]]


def test_qos_0_outlives_the_connection_and_its_loss_is_told(spool):
    inbox = Inbox(spool, max_bytes=3000)
    kept = [inbox.put(delivery(packet_id, size=1000)) for packet_id in (0, 1, 0, 0)]
    assert kept == [True, True, True, False]
    inbox.disconnected()
    assert drain(inbox) == [[0, 0]]
