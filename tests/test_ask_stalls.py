"""Taking turns with the caller's loop, and putting off full garbage collections.

How long the loop waits is measured in benchmarks/ask.py.
"""

import asyncio
import gc
import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace

import psutil
import pytest

from answer_calib import ask, ask_async
from answer_calib.llm import stalls, threads


def sevens(count):
    return ["7"] * count


def test_work_waits_until_the_loop_has_gone_round(monkeypatch):
    monkeypatch.setattr(stalls, "_PATIENCE", 30)
    monkeypatch.setattr(stalls, "_turns", stalls._Turns())
    worked = threading.Event()

    async def question():
        done = asyncio.get_running_loop().run_in_executor(None, stalls.in_turn, worked.set)
        assert not worked.wait(0.1)
        await done

    asyncio.run(stalls.taking_turns(question))
    assert worked.is_set()


@pytest.fixture
def waits(monkeypatch):
    """The seconds waited for loops that never go round, on a clock that only waiting moves."""
    waited = []

    class Unanswered(threading.Event):
        def wait(self, timeout):
            waited.append(max(timeout, 0))

    monkeypatch.setattr(stalls, "Event", Unanswered)
    monkeypatch.setattr(stalls, "monotonic", lambda: sum(waited))
    monkeypatch.setattr(stalls, "_turns", stalls._Turns())
    return waited


def test_a_stopped_loop_is_not_waited_for(waits):
    loop = asyncio.new_event_loop()
    task = loop.create_task(stalls.taking_turns(asyncio.Event().wait))
    loop.run_until_complete(asyncio.sleep(0))
    assert stalls.in_turn(str, 7) == "7" and not waits
    task.cancel()
    loop.run_until_complete(asyncio.wait([task]))
    loop.close()


def test_blocked_loops_cost_one_wait_between_them(waits):
    barrier = threading.Barrier(5, timeout=30)

    async def blocked():
        barrier.wait()
        barrier.wait()

    with ThreadPoolExecutor(4) as callers:
        for _ in range(4):
            callers.submit(asyncio.run, stalls.taking_turns(blocked))
        barrier.wait()
        for _ in range(3):
            stalls._turns._ours_until = 0
            stalls.in_turn(str)
        barrier.wait()
    assert len(waits) == 4 and sum(waits) == pytest.approx(stalls._PATIENCE)


def test_a_question_goes_on_while_its_loop_is_blocked():
    async def main():
        second_round, texts = threading.Event(), iter("78777")

        def sample(count):
            if count < 3:
                second_round.set()
            return [*itertools.islice(texts, count)]

        waiting = asyncio.create_task(ask_async("?", sample=sample))
        await asyncio.sleep(0)
        assert ask("?", sample=sevens).answer == "7"
        assert second_round.wait(30)
        return await waiting

    assert asyncio.run(main()).calls == 5


def test_a_busy_loop_rests_only_while_it_has_questions_out(monkeypatch):
    naps = []
    monkeypatch.setattr(stalls, "sleep", naps.append)

    async def naps_in_a_while():
        await asyncio.sleep(2 * stalls._LONG_TURN)
        naps.clear()
        for _ in range(3):
            await asyncio.sleep(stalls._LONG_TURN)
        return len(naps)

    async def question():
        monkeypatch.setattr(stalls, "thread_time", lambda: 0)
        assert not await naps_in_a_while()
        monkeypatch.setattr(stalls, "thread_time", itertools.count().__next__)
        assert await naps_in_a_while()

    async def main():
        await stalls.taking_turns(question)
        assert not await naps_in_a_while()

    asyncio.run(main())


def test_an_exception_that_cannot_be_changed_reaches_the_caller():
    @dataclass(frozen=True)
    class FrozenError(Exception):
        pass

    def sample(count):
        raise FrozenError

    with pytest.raises(FrozenError):
        asyncio.run(ask_async("?", sample=sample))


def lull():
    """Wait until the background loop has seen that no crowd is out."""

    async def reviews():
        while threads.kept("collections", stalls.FullCollections)._crowded:
            await asyncio.sleep(0.01)

    loop = threads.background_loop("requests", stalls.TurnTakingLoop)
    threads.RemoteTask(loop, reviews).ended.result(30)


@pytest.fixture
def memory(monkeypatch):
    """The memory that the process seems to hold, which is its first crowd's."""
    lull()
    held, before = SimpleNamespace(rss=1e9), gc.get_threshold()
    monkeypatch.setattr(stalls, "_LULL", 0.01)
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: held)
    monkeypatch.setattr(threads.kept("collections", stalls.FullCollections), "_memory_limit", None)
    gc.set_threshold(700, 10, 10)
    yield held
    gc.set_threshold(*before)


def threshold():
    return gc.get_threshold()[2]


def under(load, look=threshold):
    """What `look` returns with `load` questions out, and the threshold once they are cancelled."""

    async def main():
        out = asyncio.Semaphore(0)

        async def never(count):
            out.release()
            await asyncio.Event().wait()

        tasks = [asyncio.create_task(ask_async("?", sample=never)) for _ in range(load)]
        for _ in tasks:
            await out.acquire()
        return look()

    during = asyncio.run(main())
    lull()
    return during, threshold()


@pytest.mark.parametrize(("load", "during"), [(20, 10), (21, 200), (60, 200)])
def test_full_collections_are_put_off_only_in_a_crowd(memory, load, during):
    assert under(load) == (during, 10)


def test_questions_in_quick_succession_are_no_crowd(memory):
    async def main():
        for _ in range(30):
            await ask_async("?", sample=sevens)
            assert threshold() == 10

    asyncio.run(main())


def test_nothing_is_put_off_while_memory_has_grown(memory):
    for held, during in [(1e9, 200), (1.1e9, 200), (1.2e9, 10), (1.2e9, 10), (1e9, 200)]:
        memory.rss = held
        assert under(21) == (during, 10)


def test_a_threshold_that_the_program_sets_is_kept(memory):
    under(21, lambda: gc.set_threshold(900, 11, 500))
    assert under(21) == (500, 500) and gc.get_threshold() == (900, 11, 500)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_has_the_usual_threshold(memory):
    def in_a_child():
        if not (child := os.fork()):
            os._exit(threshold())
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    assert under(21, in_a_child) == (10, 10)
