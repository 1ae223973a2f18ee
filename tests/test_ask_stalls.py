"""Taking turns with the caller's loop, and putting off full garbage collections.

How long the loop waits is measured in benchmarks/ask.py.
"""

import asyncio
import gc
import itertools
import threading

import pytest

from answer_calib import ask, ask_async
from answer_calib.llm import stalls, threads


def sevens(count):
    return ["7"] * count


def test_work_waits_until_the_loop_has_gone_round(monkeypatch):
    monkeypatch.setattr(stalls, "_PATIENCE", 30)
    worked = threading.Event()

    async def main():
        with stalls.taking_turns() as context:
            loop = asyncio.get_running_loop()
            done = loop.run_in_executor(None, context.run, stalls.in_turn, worked.set)
            assert not worked.wait(0.1)
            await done

    asyncio.run(main())
    assert worked.is_set()


def test_a_closed_loop_is_not_waited_for():
    async def context():
        with stalls.taking_turns() as context:
            return context

    assert asyncio.run(context()).run(stalls.in_turn, str, 7) == "7"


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

    async def main():
        with stalls.taking_turns():
            monkeypatch.setattr(stalls, "thread_time", lambda: 0)
            assert not await naps_in_a_while()
            monkeypatch.setattr(stalls, "thread_time", itertools.count().__next__)
            assert await naps_in_a_while()
        assert not await naps_in_a_while()

    asyncio.run(main())


@pytest.fixture
def usual(monkeypatch):
    """The last of the collector's thresholds, with no earlier question still counted."""

    async def lull():
        await asyncio.sleep(stalls._LULL)

    loop = threads.background_loop("requests", stalls.TurnTakingLoop)
    threads.RemoteTask(loop, lull).ended.result()
    monkeypatch.setattr(stalls, "_LULL", 0)
    before = gc.get_threshold()
    yield before[2]
    gc.set_threshold(*before)


async def threshold_under(load, meanwhile=lambda: None):
    """The last threshold with `load` questions out, and after they have been cancelled."""
    out = asyncio.Semaphore(0)

    async def never(count):
        out.release()
        await asyncio.Event().wait()

    tasks = [asyncio.create_task(ask_async("?", sample=never)) for _ in range(load)]
    for _ in tasks:
        await out.acquire()
    during = gc.get_threshold()[2]
    meanwhile()
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    ask("?", sample=sevens)  # the background loop goes round
    return during, gc.get_threshold()[2]


@pytest.mark.parametrize(("load", "extra"), [(20, 0), (50, 30)])
def test_full_collections_are_put_off_only_under_load(usual, load, extra):
    assert asyncio.run(threshold_under(load)) == (usual + extra, usual)


def test_a_threshold_that_the_program_sets_meanwhile_is_kept(usual):
    found = asyncio.run(threshold_under(30, lambda: gc.set_threshold(900, 11, 500)))
    assert found == (usual + 10, 500) and gc.get_threshold() == (900, 11, 500)
