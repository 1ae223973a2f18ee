"""Time `answer-calib compare` on made-up pools, and measure the noise of its replays.

python benchmarks/compare.py [--quick]

An earlier release is timed in turn with this commit, for a ratio.
With --quick, it only prints that ratio, from one run of each.
"""

import os
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import pandas as pd
from results import BASELINE, ROOT, baseline, save

from answer_calib import Lead, Question, compare, write_pool
from answer_calib.analysis.simulation import simulate_pool

WORKING = (
    "The shop starts with {n} boxes of 12 pens, which is {n} * 12 = {pens} pens.\n"
    "It sells 7 in the morning, so {pens} - 7 = {left} pens are left for the afternoon.\n"
    "Sharing those out as the question describes settles it (attempt {attempt}).\n{ending}"
)
MAIN = "import sys; from answer_calib.cli.main import main; sys.exit(main())"


def questions(count: int, each: int) -> Iterator[Question]:
    for n, question in enumerate(simulate_pool(count, paths=each), start=1):
        paths = []
        for attempt, path in enumerate(question.paths):
            ending = f"The answer is {path.answer}." if path.answer else "I cannot tell."
            text = WORKING.format(n=n, pens=12 * n, left=12 * n - 7, attempt=attempt, ending=ending)
            paths.append(path.model_copy(update={"text": text, "answer": None}))
        asked = f"How many pens with {n} boxes?"
        yield Question(id=n, question=asked, gold=question.gold, paths=paths)


def timed(checkout: Path, *arguments: str | Path) -> dict[str, float]:
    """The seconds that a command of `checkout` takes, on the clock and of CPU."""
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-c", MAIN, *arguments, "--out", "out"]
        environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
        start, before = time.perf_counter(), os.times()
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
        return {
            "Seconds": time.perf_counter() - start,
            "CPU": sum(os.times()[2:4]) - sum(before[2:4]),
        }


def timings(count: int, each: int, checkouts: dict[str, Path], repeats: int) -> pd.DataFrame:
    with TemporaryDirectory() as folder:
        write_pool(questions(count, each), file := Path(folder, "pool.jsonl"))
        runs = [
            {"Code": name, "Questions": count, "Paths each": each} | timed(at, "compare", file)
            for _ in range(repeats)
            for name, at in checkouts.items()
        ]
    return pd.DataFrame(runs).groupby("Code", sort=False, as_index=False).median().round(1)


def side_by_side(count: int, each: int, repeats: int = 1) -> pd.DataFrame:
    with baseline() as earlier:
        table = timings(count, each, {"this commit": ROOT, BASELINE: earlier}, repeats)
    return table.assign(**{"CPU ratio": (table["CPU"] / table["CPU"].iloc[-1]).round(2)})


class LeadOfTwo(Lead):
    """A subclass, and so a user's own policy."""


def noise(repeats: int = 5) -> pd.DataFrame:
    """How much each row's accuracy varies when the file lists the same paths in other orders."""
    rng, pool, runs = Random(0), [*questions(300, 10)], []
    for _ in range(repeats):
        shuffled = [q.model_copy(update={"paths": rng.sample(q.paths, 10)}) for q in pool]
        with TemporaryDirectory() as out:
            compare(shuffled, out, policies={"own": LeadOfTwo(10, alpha=1, lead=2)})
            runs.append(pd.read_csv(Path(out, "frontier.csv")))
    spread = pd.concat(runs).groupby(["policy", "name"]).accuracy.std().groupby("policy")
    table = spread.agg(Mean="mean", Largest="max").loc[
        ["adaptive", "window", "lead", "own", "fitted"]
    ]
    return table.round(2).rename_axis("Policy").reset_index()


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    args = parser.parse_args()
    if args.quick:
        print(side_by_side(300, 10))
    else:
        large = [side_by_side(100_000 // each, each) for each in (10, 250)]
        save(
            "compare",
            "The speed and the noise of compare",
            "Every answer has a verdict. These times are medians of three, in seconds.",
            side_by_side(300, 10, repeats=3),
            "These pools have 100,000 paths.",
            pd.concat(large),
            "The standard deviation of a row's accuracy, in points, over five shuffles of the "
            "paths of 300 questions. `own` is a user's policy. A `fitted` row is also fitted anew.",
            noise(),
        )
