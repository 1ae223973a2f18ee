"""How well and how fast paths are read, and how the time grows with their length and variety.

python benchmarks/reading.py [--source RELEASE] [--pools FOLDER] [--questions N]

With --source or ANSWER_CALIB_RELEASE, the paths are the release's. Otherwise they are made up.
--pools adds each labelled pool in a folder.
Times are CPU times, except for grouping, since Math-Verify runs in another process.
"""

import argparse
import os
import random
import time
from collections import Counter
from pathlib import Path

import pandas as pd
from results import save

from answer_calib import load, read_answer
from answer_calib.answers.standard import StandardProtocol
from answer_calib.core.ballot import grade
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
        question = f"Ada has {boxes} boxes of {pens}. How many pens?"
        yield Question(question=question, gold=str(boxes * pens), paths=paths)


def pools(source, folder, count):
    for file in sorted(folder.iterdir()) if folder else ():
        yield file.name.partition(".")[0], list(load(file))[:count]
    if source is None:
        yield "made up", list(made_up(count or 2000))
        return
    from answer_calib.paper.release import SETTINGS, Release

    for dataset, prompt in SETTINGS:
        yield f"{dataset} {prompt}", Release(source).pool(dataset, prompt)[:count]


def vote_is_right(graded):
    votes = Counter(filter(None, graded.ballot.answers))
    return bool(votes) and votes.most_common(1)[0][0] in graded.right_answers


def accuracy_and_speed(source, folder, count):
    for name, questions in pools(source, folder, count):
        protocol, seconds, graded = StandardProtocol(), 0, []
        for question in questions:
            start = time.process_time()
            protocol.read(question)
            seconds += time.process_time() - start
            graded.append(grade(question, protocol))
        answers = [answer for each in graded for answer in each.ballot.answers]
        right = sum(sum(each.correct) for each in graded)
        yield {
            "pool": name,
            "vote (%)": round(100 * sum(map(vote_is_right, graded)) / len(graded), 2),
            "paths right": right,
            "wrong": len(answers) - right - answers.count(None),
            "no answer": answers.count(None),
            "paths a second": round(len(answers) / seconds),
        }


def seconds_for(lead, piece, size, choices):
    text, start = lead + piece * (size // len(piece)), time.process_time()
    read_answer(text, question="How many?", choices=choices)
    return time.process_time() - start


def growth():
    rows = [
        (*(seconds_for(lead, piece, size, choices) for size in (10**6, 250_000)), lead + piece)
        for piece in PIECES
        for lead in ("", "The answer is ")
        for choices in (None, {"a": "1", "b": "word"})
    ]
    for large, small, piece in sorted(rows, reverse=True)[:5]:
        growth = round(large / small, 1)
        yield {"piece": f"`{piece!r}`", "ms": round(1000 * large), "times a quarter of it": growth}


def grouping():
    starts_the_worker = Question(paths=["\\boxed{\\pi}", "\\boxed{2\\pi}"])
    StandardProtocol().read(starts_the_worker)
    for shape in ["x \\le %d", "y = %dx + 1", "(%d, \\pi)", "\\sqrt{%d}", "%d/977"]:
        row = {"answers": f"`{shape}`"}
        for count in (32, 128, 512):
            paths = [{"answer": shape % k} for k in range(count, 2 * count)]
            start = time.perf_counter()
            StandardProtocol().read(Question(paths=paths))
            row[f"{count} of them"] = round(time.perf_counter() - start, 2)
        yield row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    release = os.environ.get("ANSWER_CALIB_RELEASE")
    parser.add_argument("--source", default=release, help="a copy of the authors' release")
    parser.add_argument("--pools", type=Path, help="a folder of labelled pools")
    parser.add_argument("--questions", type=int, help="the most to take from each setting")
    args = parser.parse_args()
    save(
        "reading",
        "The reader's accuracy and speed",
        "A tied vote goes to the first answer. Speeds are for one core, in CPU time.",
        pd.DataFrame(accuracy_and_speed(args.source, args.pools, args.questions)),
        f"## Awkward paths\n\nThe slowest of {4 * len(PIECES)} paths that repeat a piece for 1 MB.",
        pd.DataFrame(growth()),
        "## Grouping\n\nSeconds by the clock to group answers that all differ.",
        pd.DataFrame(grouping()),
    )
