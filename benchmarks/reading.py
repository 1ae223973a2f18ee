"""How fast paths are read on one core, and how the time grows with their length and variety.

python benchmarks/reading.py [--source RELEASE] [--questions N]

With --source, the paths are the release's. Without it they are made up. Times are CPU times,
except that grouping is timed by the clock, since Math-Verify runs in another process.
"""

import argparse
import random
import time

from answer_calib.core.answers.standard import StandardProtocol, read_answer
from answer_calib.core.records import Question

PIECES = [
    *["9", "1,", "1.", "1/", "1 ", "-", " ", "\n", "a", "word ", "{", "(", "$", "$1 ", "*", "?\n"],
    *["\\boxed{", "\\frac{1}{", "answer is ", "answer", "####", "<think>", "</think>", "<", "(a) "],
    *["\nQ:", "1 + 1 = 2. ", "one ", "so ", "x = ", "\\(", "not ", "Therefore, 5 or 6.\n"],
    *["```a\n", "def f(", '{"answer": "', '"answer": [', "<answer>", "\\boxed{1}, ", "A, ", "✓ "],
    *["$ a ", "a: b\n", "x = 1, ", "答案是", "৭", "und 1.000,", "\n  ", "ls -a "],
]


def made_up(count):
    rng = random.Random(0)
    for _ in range(count):
        boxes, pens = rng.randint(2, 99), rng.randint(2, 99)
        paths = []
        for _ in range(10):
            steps = [
                f"Step {i}: Work out the pens so far, which is {a} x {pens} = {a * pens} pens."
                for i, a in enumerate(rng.sample(range(2, 99), 6), 1)
            ]
            ending = rng.choice(["The answer is {}.", "So she has {} pens.", "$\\boxed{{{}}}$"])
            paths.append("\n".join([*steps, ending.format(boxes * pens + rng.randint(0, 1))]))
        yield Question(question=f"Ada has {boxes} boxes of {pens}. How many pens?", paths=paths)


def pools(source, count):
    if source is None:
        yield "made up", list(made_up(count or 2000))
        return
    from answer_calib.paper.release import SETTINGS, Release

    for dataset, prompt in SETTINGS:
        yield f"{dataset} {prompt}", Release(source).pool(dataset, prompt)[:count]


def throughput(source, count):
    """Every path is read afresh, although the protocol reads a repeated one only once."""
    paths = seconds = 0
    for name, questions in pools(source, count):
        start = time.process_time()
        for q in questions:
            for path in q.paths:
                read_answer(path.text, question=q.question, choices=q.choices)
        spent, read = time.process_time() - start, sum(len(q.paths) for q in questions)
        print(f"{name:22} {read / spent:8,.0f} paths a second")
        paths, seconds = paths + read, seconds + spent
    print(f"{'all':22} {paths / seconds:8,.0f} paths a second ({paths:,} paths)")


def seconds_for(lead, piece, size, choices):
    text, times = lead + piece * (size // len(piece)), []
    for _ in range(2):
        start = time.process_time()
        read_answer(text, question="How many?", choices=choices)
        times.append(time.process_time() - start)
    return min(times)


def growth():
    rows = [
        (*(seconds_for(lead, piece, size, choices) for size in (10**6, 250_000)), lead + piece)
        for piece in PIECES
        for lead in ("", "The answer is ")
        for choices in (None, {"a": "1", "b": "word"})
    ]
    print(f"\n1 MB of one repeated piece, {len(rows)} shapes. The slowest:")
    for large, small, piece in sorted(rows, reverse=True)[:5]:
        print(f"{piece!r:30} {1000 * large:5.0f} ms, {large / small:.1f} times a quarter of it")


def grouping():
    print("\nSeconds to group 32, 128 and 512 different answers:")
    StandardProtocol().read(
        Question(paths=["\\boxed{\\pi}", "\\boxed{2\\pi}"])
    )  # starts the worker
    for shape in ["x \\le %d", "y = %dx + 1", "(%d, \\pi)", "\\sqrt{%d}", "%d/977"]:
        seconds = []
        for count in (32, 128, 512):
            paths = [{"answer": shape % k} for k in range(count, 2 * count)]
            start = time.perf_counter()
            StandardProtocol().read(Question(paths=paths))
            seconds.append(f"{time.perf_counter() - start:6.2f}")
        print(f"{shape:14}", *seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", help="a copy of the authors' release")
    parser.add_argument("--questions", type=int, help="the most to take from each setting")
    args = parser.parse_args()
    throughput(args.source, args.questions)
    growth()
    grouping()
