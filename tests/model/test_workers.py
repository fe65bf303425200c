"""Sharing tasks between the caller and its helper threads."""

import multiprocessing
import subprocess
import sys
import threading
import time

import pytest

from streamhmm.model.workers import thread_count, workers


def meet(count):
    """Ends only if so many threads work at once. Returns who they were, and what they may use."""
    barrier = threading.Barrier(count, timeout=20)

    def task(_):
        barrier.wait()
        return threading.get_ident(), thread_count(None)

    with workers(count, count) as mapper:
        return dict(mapper(task, range(count)))


def test_the_caller_is_one_of_the_threads_and_tasks_start_no_more():
    met = meet(3)
    assert threading.get_ident() in met
    assert list(met.values()) == [1, 1, 1]


def test_results_come_in_order_from_no_more_threads_than_were_allowed():
    meet(6)
    seen = set()

    def task(number, factor):
        seen.add(threading.get_ident())
        time.sleep(number % 3 / 1000)
        return number * factor

    with workers(2, 40) as mapper:
        for factor in (2, 3):
            seen.clear()
            assert list(mapper(task, range(40), [factor] * 40)) == [*range(0, 40 * factor, factor)]
            assert len(seen) <= 2


def test_jobs_that_end_before_a_helper_wakes_leave_no_crowd_of_threads():
    before = threading.active_count()
    for _ in range(3000):
        with workers(2, 2) as mapper:
            assert list(mapper(abs, [-1, -2])) == [1, 2]
    assert threading.active_count() <= before + 1


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_after_a_failure_no_task_is_running_and_the_rest_are_dropped(failure):
    started, ended = [], []

    def task(number):
        if number == 3:
            raise failure
        started.append(number)
        time.sleep(0.01)
        ended.append(number)

    with pytest.raises(failure), workers(3, 1000) as mapper:
        list(mapper(task, range(1000)))
    assert sorted(started) == sorted(ended)
    assert len(ended) < 999


def test_the_first_task_to_fail_in_order_is_the_one_reported():
    def task(number):
        time.sleep(0.02 * (number == 0))
        raise ValueError(f"task {number}")

    with pytest.raises(ValueError, match="task 0"), workers(3, 9) as mapper:
        list(mapper(task, range(9)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_gets_helpers_of_its_own():
    meet(2)
    child = multiprocessing.get_context("fork").Process(target=meet, args=(2,))
    child.start()
    child.join()
    assert child.exitcode == 0


def test_work_that_begins_while_python_exits_is_done_by_the_caller():
    program = """
import atexit
from streamhmm.model.workers import workers

@atexit.register
def late():
    with workers(2, 2) as mapper:
        print(*mapper(abs, [-1, -2]))
"""
    ran = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert (ran.stdout, ran.stderr) == ("1 2\n", "")
