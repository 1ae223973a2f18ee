"""Taking turns with the caller's loop.

How long the loop waits is measured in benchmarks/ask.py.
"""

import asyncio
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from answer_calib import ask, ask_async
from answer_calib.llm import stalls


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
