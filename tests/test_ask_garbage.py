"""Putting off full garbage collections, and leaving little for them to find."""

import asyncio
import gc
import itertools
import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import psutil
import pytest
from fake_server import completion, serving

from answer_calib import InputError, ask, ask_async
from answer_calib.llm import garbage

pytestmark = pytest.mark.skipif(not gc.get_threshold()[2], reason="needs a last threshold")
needs_unix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and a limit on files")


def threshold():
    return gc.get_threshold()[2]


def left():
    """How many more collections of younger objects there may be before a full one."""
    return threshold() - gc.get_count()[2]


def sevens(count):
    return ["7"] * count


async def never(count):
    await asyncio.Event().wait()


@pytest.fixture(autouse=True)
def small_heap():
    """Spares each collection the libraries that other tests have loaded."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def process(monkeypatch):
    """What the process seems to hold. Its `review()` returns once that has been acted on."""
    naps = threading.Semaphore(0)

    def nap(_):
        naps.release()
        threading.Event().wait(0.002)

    def review():
        while naps.acquire(blocking=False):
            pass
        assert all(naps.acquire(timeout=30) for _ in range(2))

    held = SimpleNamespace(rss=1e6, files=0, review=review)
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: held)
    monkeypatch.setattr(psutil.Process, "num_fds", lambda _: held.files, raising=False)
    monkeypatch.setattr(garbage, "sleep", nap)
    during(review)
    gc.collect()
    gc.set_threshold(700, 10, 10)
    review()
    yield held
    gc.set_threshold(700, 10, 10)


def during(look):
    """What `look` returns while a question is out. The question is then cancelled."""

    async def main():
        out = asyncio.Event()

        async def sample(count):
            out.set()
            await never(count)

        task = asyncio.create_task(ask_async("?", sample=sample))
        await out.wait()
        try:
            return look()
        finally:
            task.cancel()

    return asyncio.run(main())


def is_put_off(process):
    def look():
        process.review()
        return left() > 900

    return during(look)


def test_only_the_programs_own_work_brings_on_a_full_collection():
    script = """
import asyncio, gc, time
from answer_calib import ask_async

def collections_in(work):
    before = gc.get_stats()[2]["collections"]
    work()
    return gc.get_stats()[2]["collections"] - before

def grow(count):
    kept.append([[] for _ in range(count)])
    return ["7"] * 3

def asking():
    asyncio.run(ask_async("?", sample=lambda _: grow(500_000)))
    while gc.get_threshold()[1] != 10:
        time.sleep(0.01)
    grow(20_000)

kept = []
assert collections_in(asking) == 0
assert collections_in(lambda: grow(400_000)) > 0
while gc.get_threshold()[2] != 10:
    time.sleep(0.01)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_the_count_starts_afresh_after_the_last_question(process):
    def count_up():
        for _ in range(600):
            gc.collect(1)
        process.review()
        return left()

    assert all(ahead > 1000 for ahead in during(lambda: [count_up(), count_up()]))
    process.review()
    assert left() in (9, 10) and threshold() > 1200
    gc.collect()
    process.review()
    assert threshold() == 10


def test_middle_collections_come_more_often_only_while_a_question_is_out(process):
    def middle_collections():
        before = gc.get_stats()[1]["collections"]
        _ = [[] for _ in range(40_000)]
        return gc.get_stats()[1]["collections"] - before

    often = during(middle_collections)
    process.review()
    usual = middle_collections()
    assert often >= 3 * usual > 0


def test_a_burst_is_covered_from_its_first_launch(process):
    async def main():
        asked = asyncio.create_task(ask_async("?", sample=sevens))
        await asyncio.sleep(0)
        ahead = left()
        await asked
        return ahead

    assert asyncio.run(main()) > 1000


def test_a_question_that_blocks_its_caller_puts_nothing_off(process):
    assert ask("?", sample=lambda count: [str(threshold())] * count).answer == "10"


def test_nothing_is_put_off_while_memory_has_grown(process):
    for process.rss, put_off in [(1e6, True), (1e12, False), (1e12, False), (1e6, True)]:
        assert is_put_off(process) == put_off
        assert put_off or gc.get_threshold() == (700, 10, 10)


def test_the_memory_limit_stays_where_it_was_first_set(process):
    room = garbage._Room()
    for process.rss in [1e9, 1.14e9, 1.16e9, 1.17e9, 1.1e9]:
        assert room.is_left() == (process.rss < 1.15e9)


@needs_unix
def test_nothing_is_put_off_while_files_are_running_out(process):
    for share, put_off in [(0.7, True), (0.8, False), (0.1, True)]:
        process.files = share * os.sysconf("SC_OPEN_MAX")
        assert is_put_off(process) == put_off


def test_nothing_is_put_off_while_the_process_cannot_be_measured(process, monkeypatch):
    def refuse(_):
        raise psutil.AccessDenied

    with monkeypatch.context() as patch:
        patch.setattr(psutil.Process, "memory_info", refuse)
        assert not is_put_off(process)
    assert is_put_off(process)


def test_a_threshold_that_the_program_sets_is_kept(process):
    during(lambda: gc.set_threshold(900, 11, 500))
    assert is_put_off(process)
    process.review()
    gc.collect()
    process.review()
    assert gc.get_threshold() == (900, 11, 500)


def test_our_thresholds_do_not_become_the_programs_when_it_puts_them_back(process):
    saved = during(gc.get_threshold)
    process.review()
    gc.collect()
    process.review()
    gc.set_threshold(*saved)
    process.review()
    assert gc.get_threshold() == (700, 10, 10) != saved


def test_room_that_comes_back_between_questions_covers_the_next_from_its_start(process):
    process.rss = 1e12
    assert not is_put_off(process)
    process.review()
    process.rss = 1e6
    process.review()
    assert during(left) > 1000


def test_freezing_starts_the_count_afresh(process):
    during(lambda: [gc.collect(1) for _ in range(50)])
    process.review()
    gc.freeze()
    process.review()
    assert threshold() == 10


@needs_unix
def test_a_forked_child_has_the_usual_thresholds(process):
    def in_a_child():
        if not (child := os.fork()):
            os._exit(gc.get_threshold() != (700, 10, 10))
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    assert during(in_a_child) == 0


def ours_among_the_garbage(error=(), wait=30, **source):
    """The names of this package's classes whose objects a question leaves in cycles."""

    async def main():
        try:
            async with asyncio.timeout(wait):  # `wait_for` makes a cycle of its own
                await ask_async("?", **source)
        except error:
            return
        assert not error

    asyncio.run(main())
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        for _ in range(3):
            asyncio.run(main())
        gc.collect()
        kinds = set(map(type, gc.garbage))
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    return {kind.__name__ for kind in kinds if kind.__module__.startswith("answer_calib")}


def test_a_function_that_samples_leaves_no_cycles():
    assert not ours_among_the_garbage(sample=sevens)


def failing(count):
    raise ConnectionError


async def failing_midway(count):
    for path in ["1", "2", "3"][:count]:
        yield path
    raise ConnectionError


@pytest.mark.parametrize(
    "case",
    [
        {"sample": failing, "error": ConnectionError},
        {"sample": failing_midway, "policy": "vote", "paths": 5},
        {"sample": never, "deadline": 0.05, "error": TimeoutError},
        {"sample": never, "wait": 0.05, "error": TimeoutError},
        {"sample": sevens, "paths": -1, "error": InputError},
    ],
    ids=["fails", "fails midway", "misses its deadline", "is cancelled", "is refused"],
)
def test_a_question_that_ends_badly_leaves_no_cycles(case):
    assert not ours_among_the_garbage(**case)


def test_a_servers_refusal_leaves_no_cycles():
    with serving(lambda body: (400, {"error": {"message": "no"}})) as server:
        assert not ours_among_the_garbage(InputError, model="m", base_url=server.url)


@pytest.mark.parametrize("status", [429, 500])
def test_a_call_that_is_tried_again_leaves_no_cycles(status):
    fails = itertools.cycle([True, False])

    def respond(body):
        return (status, {"error": {"message": "busy"}}) if next(fails) else completion(body)

    with serving(respond) as server:
        assert not ours_among_the_garbage(model="m", base_url=server.url)
