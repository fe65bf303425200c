import pytest

from streamhmm.daemon.journal import KEPT_RECEIPTS
from streamhmm.daemon.mqtt.inbox import Delivery
from streamhmm.daemon.mqtt.receipts import NEW_SESSION, Doubts, sift
from streamhmm.daemon.mqtt.topics import Route


def deliveries(packet_ids, payload=b"6", duplicate=False):
    return [Delivery("in", Route(), payload, packet_id, duplicate) for packet_id in packet_ids]


def ids(start, stop):
    return [(number - 1) % 65535 + 1 for number in range(start, stop)]


def after(packet_ids):
    return sift(deliveries(packet_ids), []).receipts[-KEPT_RECEIPTS:]


def test_only_a_marked_message_with_the_same_id_and_content_is_a_redelivery():
    receipts = after(range(1, 11))
    sifted = sift(deliveries(range(8, 14), duplicate=True), receipts)
    assert [delivery.packet_id for delivery in sifted.fresh] == [11, 12, 13]
    assert sifted.missed == 0
    assert sift(deliveries([8]), receipts).fresh
    assert sift(deliveries([8], b"5", duplicate=True), receipts).fresh
    assert len(sift(deliveries([0, 0], duplicate=True), receipts).fresh) == 2


def test_equal_payloads_stay_distinct_as_the_ids_come_round():
    receipts = after(ids(1, 70_000))
    sifted = sift(deliveries(ids(70_000 - KEPT_RECEIPTS, 71_000), duplicate=True), receipts)
    assert [delivery.packet_id for delivery in sifted.fresh] == ids(70_000, 71_000)
    assert sifted.missed == 0


def test_ids_that_come_round_early_after_a_loss_are_new():
    receipts = after([*range(1, 2001), *ids(65_000, 65_600)])
    assert len(sift(deliveries(ids(65_600, 65_700), duplicate=True), receipts).fresh) == 100


@pytest.mark.parametrize(
    ("following", "doubtful"),
    [
        (deliveries([1, 2, 3], duplicate=True), 3),
        (deliveries([70, 71], duplicate=True), 2),  # Under new ids.
        (deliveries([9, 10, 11, 1]), 2),  # Without DUP.
        (deliveries([1, 2], b"5", duplicate=True), 0),
        (deliveries([500, 900]), 0),
    ],
)
def test_on_other_brokers_nothing_is_dropped_or_called_lost(following, doubtful):
    sifted = Doubts(after(range(1, 11))).sift(following)
    assert (sifted.fresh, sifted.missed, sifted.doubtful) == (following, 0, doubtful)


def test_a_new_session_starts_its_ids_again():
    receipts = after(range(1, 5000))
    receipts.append(NEW_SESSION)
    sifted = sift(deliveries(range(1, 10), duplicate=True), receipts)
    assert (len(sifted.fresh), sifted.missed) == (9, 0)


@pytest.mark.parametrize(
    ("seen", "following", "missed"),
    [
        ([1, 2, 3], [10, 11, 20], 14),
        ([65533, 65534], [2], 2),
        ([1, 2, 3], [1, 2, 1], 0),  # A broker that takes the lowest free id.
        ([], [4000, 17, 60_000], 0),  # One that takes any.
    ],
)
def test_skipped_ids_mean_loss_only_where_the_broker_counts_up(seen, following, missed):
    assert sift(deliveries(following), after(seen)).missed == missed
