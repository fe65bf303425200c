"""Little input can have a huge answer. The daemon gives it in bounded memory, and goes on."""

import contextlib
import json
import threading

import numpy as np
import psutil
import pytest

from streamhmm import HMM, Categorical
from tests.support.broker import wait_until
from tests.support.daemon import send

CAP = 10**9
STATES = 500
#: The flags, the messages, and how many observations they make.
CASES = {
    "gaps": ([], [("big", [{"seq": 1001 * n, "obs": 1} for n in range(101)])], 100_101),
    "list": ([], [("big", [1, 2, 3, 4, 5] * 20_000)], 100_000),
    "backlog": (["--lag", "20000"], [("big", [1, 2] * 15)] * 2000, 60_000),
    "streams": (["--lag", "20000"], [(f"s{n}", 1) for n in range(150)], 150),
}


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    generator, file = np.random.default_rng(0), tmp_path_factory.mktemp("model") / "dense.json"
    transitions = generator.dirichlet(np.ones(STATES), STATES)
    emission = Categorical(generator.dirichlet(np.ones(6), STATES), symbols=range(1, 7))
    HMM(np.full(STATES, 1 / STATES), transitions, emission).save(file)
    return file


@contextlib.contextmanager
def capped(daemon):
    """Kills the daemon if its resident memory passes the cap, as a container would."""
    process, done, peak = psutil.Process(daemon.process.pid), threading.Event(), 0

    def watch():
        nonlocal peak
        with contextlib.suppress(psutil.NoSuchProcess):
            while not done.wait(0.02) and peak <= CAP:
                peak = max(peak, process.memory_info().rss)
            if peak > CAP:
                process.kill()

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
        print(f"peak: {peak / 1e6:.0f} MB")
        assert 0 < peak <= CAP


@pytest.mark.timeout(900)
@pytest.mark.parametrize("case", CASES)
def test_it_stays_under_a_gigabyte_and_answers_the_next_message(broker, serve, dense, case):
    flags, messages, observations = CASES[case]
    client = broker.client("streamhmm/out/small/#")
    daemon = serve(broker, "--http", "0", *flags, model=dense)

    def answered():
        assert daemon.process.poll() is None, daemon.log
        return client.records() and daemon.metric("observations_total") > observations

    with capped(daemon):
        with daemon.paused():
            send(client, [(stream, json.dumps(payload)) for stream, payload in messages])
            send(client, [("small", b"6")])
        wait_until(answered, timeout=800)
    assert daemon.metric("observations_total") == observations + 1
    assert daemon.metric("set_aside_events") == 0
