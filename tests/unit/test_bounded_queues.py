"""What sits in a bounded queue, or in its consumer's hands, is no leak."""

import asyncio
import collections
import queue
import threading
import time
import weakref

import pytest

from torchtare.worker.probes.queues import BoundedQueues


@pytest.mark.parametrize(
    ("make", "put", "length"),
    [
        (lambda: collections.deque(maxlen=100), collections.deque.append, len),
        (lambda: queue.Queue(100), queue.Queue.put, queue.Queue.qsize),
        (lambda: queue.LifoQueue(100), queue.Queue.put, queue.Queue.qsize),
        (lambda: asyncio.Queue(100), asyncio.Queue.put_nowait, asyncio.Queue.qsize),
    ],
)
def test_additions_are_taken_out_of_a_bounded_queue_and_of_no_other(make, put, length):
    bounded, unbounded = make(), collections.deque()
    put(bounded, 0)
    noted = BoundedQueues()
    for item in range(20):
        put(bounded, item)
        unbounded.append(item)
    assert (noted.drop_additions(), length(bounded), len(unbounded)) == (5, 1, 20)


def test_noting_a_queue_does_not_keep_it_alive():
    events = collections.deque(maxlen=128)
    noted, alive = BoundedQueues(), weakref.ref(events)
    del events
    assert (alive(), noted.drop_additions()) == (None, 0)


def test_a_consumer_finishes_the_batch_that_it_has_taken():
    def export():
        end = time.thread_time() + 0.03
        while time.thread_time() < end:
            pass
        batch.clear()

    spans = collections.deque(range(50), maxlen=100)
    noted, batch = BoundedQueues(), [spans.pop() for _ in range(40)]
    threading.Thread(target=export).start()
    assert (noted.drop_additions(), batch) == (1, [])
