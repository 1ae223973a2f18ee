"""How often `fit --max-error` passes its limit, in fits on resampled questions.

    python benchmarks/guarantee.py [--source RELEASE] [--fits 5]

A fit's true error is its error on the population that its questions came from, so the population
must be known whole. Here it is a fixed list of questions: a simulated one, or a setting of the
authors' release. Each fit gets independent draws from the list, and its policy is then replayed on
the entire list. That gives its true error, with no sampling noise of its own.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import lru_cache
from itertools import product

import numpy as np
import pandas as pd
from results import save
from scipy.stats import binomtest

from answer_calib.analysis.simulation import simulate
from answer_calib.answers.standard import StandardProtocol
from answer_calib.core.ballot import Graded, grade
from answer_calib.core.loop import Recording
from answer_calib.learning.fitting import PolicyTrainer
from answer_calib.paper.exhibit import label
from answer_calib.paper.release import SETTINGS, Release

MAX_ERROR, LABELLED, SIMULATED = 0.05, 1000, 5000
SPENDING = {"full pool": None, "3 calls": 3}


def marked(example: Graded, number: int) -> Graded:
    """`example` as a question of its own. `fit` would count two draws with one text as one."""
    mark = f"{number:016b}".translate(str.maketrans("01", "~`"))
    ballot = replace(example.ballot, question=f"{mark} {example.ballot.question}")
    return Graded(ballot, example.correct)


@lru_cache(maxsize=1)
def population(setting, source) -> list[Graded]:
    if setting is None:
        return simulate(SIMULATED)
    return [grade(question, StandardProtocol()) for question in Release(source).pool(*setting)]


def on_everything(policy, examples) -> tuple[float, float]:
    """The share of `examples` that the policy accepts, and the share of those that are wrong."""
    grades = []
    for number, example in enumerate(examples if policy.threshold is not None else []):
        watched = Watched(policy)
        recording = Recording(marked(example, number).ballot)
        path, _ = recording.replay(watched, range(len(example.correct)))
        grades += [example.is_right(path)] * watched.move.accepted
    return len(grades) / len(examples), 1 - np.mean(grades) if grades else np.nan


class Watched:
    """A policy whose last move is kept, since a replay returns only the path that it chose."""

    def __init__(self, policy):
        self.policy, self.move = policy, None

    def step(self, ballot):
        self.move = self.policy.step(ballot)
        return self.move


def trial(job) -> dict:
    setting, spending, seed, source = job
    examples = population(setting, source)
    draws = np.random.default_rng(seed).integers(len(examples), size=LABELLED)
    sample = [marked(examples[i], number) for number, i in enumerate(draws)]
    policy = PolicyTrainer(calls=SPENDING[spending], max_error=MAX_ERROR).fit(sample)
    answered, error = on_everything(policy, examples)
    name = label(*setting) if setting else f"Simulated, {SIMULATED:,} questions"
    return {"population": name, "spending": spending, "answered": answered, "error": error}


def summary(trials: pd.DataFrame) -> dict:
    return {
        "fits": len(trials),
        "fits that accept any": trials["error"].count(),
        "fits over the limit": (trials["error"] > MAX_ERROR).sum(),
        "answered (%)": round(100 * trials["answered"].mean(), 1),
        "mean error (%)": round(100 * trials["error"].mean(), 2),
        "largest error (%)": round(100 * trials["error"].max(), 2),
    }


def main(source: str | None, fits: int) -> None:
    cases = product([None, *SETTINGS], SPENDING, range(fits))
    jobs = [(setting, spending, seed, source) for seed, (setting, spending, _) in enumerate(cases)]
    with ProcessPoolExecutor() as workers:
        trials = pd.DataFrame(workers.map(trial, jobs))
    keys = ["population", "spending"]
    rows = [
        dict(zip(keys, key, strict=True)) | summary(each)
        for key, each in trials.groupby(keys, sort=False)
    ]
    over = int((trials["error"] > MAX_ERROR).sum())
    low, high = binomtest(over, len(trials)).proportion_ci()
    about = (
        f"Each fit has `--max-error {MAX_ERROR}` and {LABELLED:,} questions, drawn with "
        "replacement from a population. Its error is that of the answers that it accepts in the "
        f"whole population. The limit is passed in **{over} of {len(trials)} fits, "
        f"{over / len(trials):.1%}** (95% interval {low:.1%} to {high:.1%}). The promise is at "
        f"most 10%. A fit that accepts nothing cannot pass it, and {trials['error'].isna().sum()} "
        "accepted nothing. A population holds the questions that were drawn from it, which "
        "flatters the share answered: [the share on unseen questions](../standard/README.md) is "
        "the one to quote."
    )
    table = pd.DataFrame(rows).astype(object)
    save("guarantee", "How often the error limit is passed", about, table.where(table.notna(), ""))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--source", help="a copy of the release")
    parser.add_argument("--fits", type=int, default=5, help="for each population and spending")
    main(**vars(parser.parse_args()))
