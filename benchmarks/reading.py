"""How well and how fast paths are read, beside an earlier release, and how the time grows.

python benchmarks/reading.py

It reads the authors' release and the reference pools. Times are CPU times, except for grouping,
since Math-Verify runs in another process.
"""

import io
import os
import subprocess
import sys
import time
from collections import Counter

import pandas as pd
from results import BASELINE, ROOT, baseline, save, shared

from answer_calib import InputError, Question, load, read_answer
from answer_calib.commands.answers import protocol_for
from answer_calib.core.ballot import Graded, grade
from answer_calib.paper.release import SETTINGS, Release

PIECES = [
    *["9", "1,", "1.", "1/", "1 ", "-", " ", "\n", "a", "word ", "{", "(", "$", "$1 ", "*", "?\n"],
    *["\\boxed{", "\\frac{1}{", "answer is ", "answer", "####", "<think>", "</think>", "<", "(a) "],
    *["\nQ:", "1 + 1 = 2. ", "one ", "so ", "x = ", "\\(", "not ", "Therefore, 5 or 6.\n"],
    *["```a\n", "def f(", '{"answer": "', '"answer": [', "<answer>", "\\boxed{1}, ", "A, ", "✓ "],
    *["$ a ", "a: b\n", "x = 1, ", "答案是", "৭", "und 1.000,", "\n  ", "ls -a "],
]


def pools():
    for dataset, prompt in SETTINGS:
        yield f"{dataset} {prompt}", Release(None).pool(dataset, prompt)
    for file in sorted((shared() / "pools").iterdir()):
        yield file.name.partition(".")[0], list(load(file))


def vote_is_right(graded):
    answers = graded.ballot.answers
    votes = Counter(filter(None, answers))
    return bool(votes) and graded.correct[answers.index(votes.most_common(1)[0][0])]


def accuracy_and_speed():
    for name, questions in pools():
        protocol, seconds, graded = protocol_for("auto"), 0, []
        for question in questions:
            start = time.process_time()
            ballot = protocol.read(question)
            seconds += time.process_time() - start
            try:
                graded.append(grade(question, protocol))
            except InputError:  # no path can match a gold that is not read
                graded.append(Graded(ballot, (False,) * len(ballot.paths)))
        answers = [answer for each in graded for answer in each.ballot.answers]
        right = sum(sum(each.correct) for each in graded)
        yield {
            "pool": name,
            "paths": len(answers),
            "vote": 100 * sum(map(vote_is_right, graded)) / len(graded),
            "wrong": len(answers) - right - answers.count(None),
            "seconds": seconds,
        }


def measured_in(checkout):
    """`accuracy_and_speed`, with the package in that folder."""
    code = "import reading, pandas; print(pandas.DataFrame(reading.accuracy_and_speed()).to_csv())"
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    command, folder = [sys.executable, "-c", code], ROOT / "benchmarks"
    rows = subprocess.check_output(command, cwd=folder, env=environment, text=True)
    return pd.read_csv(io.StringIO(rows), index_col="pool")


def beside_the_baseline():
    with baseline() as earlier:
        old, new = measured_in(earlier), measured_in(ROOT)
    table = pd.DataFrame(
        {
            "vote (%)": new.vote.round(2),
            "change": (new.vote - old.vote).round(2),
            "wrong paths": new.wrong,
            "more than before": new.wrong - old.wrong,
            "paths a second": (new.paths / new.seconds).round().astype(int),
            "CPU ratio": (new.seconds / old.seconds).round(2),
        }
    )
    return (
        f"Changes and ratios are against {BASELINE}, measured in the same run. Under `auto` it "
        "voted on whole JSON replies, reasoning and all, hence the four large changes. A tied vote "
        "goes to the first answer. Speeds are for one core. All the pools together take "
        f"**{new.seconds.sum() / old.seconds.sum():.2f}** times its CPU time."
    ), table.reset_index()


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
    protocol_for("auto").read(starts_the_worker)
    for shape in ["x \\le %d", "y = %dx + 1", "(%d, \\pi)", "\\sqrt{%d}", "%d/977"]:
        row = {"answers": f"`{shape}`"}
        for count in (32, 128, 512):
            paths = [{"answer": shape % k} for k in range(count, 2 * count)]
            start = time.perf_counter()
            protocol_for("auto").read(Question(paths=paths))
            row[f"{count} of them"] = round(time.perf_counter() - start, 2)
        yield row


if __name__ == "__main__":
    save(
        "reading",
        "The reader's accuracy and speed",
        *beside_the_baseline(),
        f"## Awkward paths\n\nThe slowest of {4 * len(PIECES)} paths that repeat a piece for 1 MB.",
        pd.DataFrame(growth()),
        "## Grouping\n\nSeconds by the clock to group answers that all differ.",
        pd.DataFrame(grouping()),
    )
