"""Time `answer-calib compare` on 10,000 and 100,000 made-up paths, at 10 and at 250 a question.

python benchmarks/compare.py
"""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from answer_calib import Question, write_pool
from answer_calib.analysis.simulation import simulate_pool

WORKING = (
    "The shop starts with {n} boxes of 12 pens, which is {n} * 12 = {pens} pens.\n"
    "It sells 7 in the morning, so {pens} - 7 = {left} pens are left for the afternoon.\n"
    "Sharing those out as the question describes settles it (attempt {attempt}).\n{ending}"
)


def questions(count: int, each: int) -> Iterator[Question]:
    for n, question in enumerate(simulate_pool(count, paths=each), start=1):
        paths = []
        for attempt, path in enumerate(question.paths):
            ending = f"The answer is {path.answer}." if path.answer else "I cannot tell."
            text = WORKING.format(n=n, pens=12 * n, left=12 * n - 7, attempt=attempt, ending=ending)
            paths.append(path.model_copy(update={"text": text, "answer": None}))
        asked = f"How many pens with {n} boxes?"
        yield Question(id=n, question=asked, gold=question.gold, paths=paths)


def seconds(paths: int, each: int, folder: Path) -> float:
    write_pool(questions(paths // each, each), folder / "pool.jsonl")
    command = [
        Path(sys.executable).with_name("answer-calib"),
        "compare",
        "pool.jsonl",
        "--out",
        "out",
    ]
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    for each in (10, 250):
        with TemporaryDirectory() as folder:
            small, large = (seconds(paths, each, Path(folder)) for paths in (10_000, 100_000))
        print(f"{each} paths a question: {small:.1f} s, {large:.1f} s ({large / small:.1f} times)")
