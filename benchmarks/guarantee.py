"""How often `fit --max-error` passes its limit, in fits on resampled questions.

    python benchmarks/guarantee.py [--source RELEASE] [--fits 5]

A fit's true error is its error on the population that its questions came from, so the population
must be known whole. Here it is a fixed list of questions: a simulated one, or a setting of the
authors' release. Each fit gets independent draws from the list, and its policy is then followed on
the entire list. That gives its true error, with no sampling noise of its own.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from results import save
from scipy.stats import binomtest
from threadpoolctl import threadpool_limits

from answer_calib.analysis.simulation import simulate
from answer_calib.answers.standard import StandardProtocol
from answer_calib.core.ballot import Graded, grade
from answer_calib.core.loop import Recording
from answer_calib.learning.fitting import PolicyTrainer
from answer_calib.learning.prefixes import episodes
from answer_calib.learning.ranker import as_vector
from answer_calib.learning.stopping import SUMMARY, Graph, Mixture, walk
from answer_calib.learning.training import TrainingPool
from answer_calib.learning.trials import of_choice
from answer_calib.paper.exhibit import label
from answer_calib.paper.release import SETTINGS, Release

MAX_ERROR, LABELLED, SIMULATED, REPLAYED = 0.05, 1000, 5000, 10
SPENDING = {"full pool": None, "3 calls": 3}


def marked(example: Graded, number: int) -> Graded:
    """`example` as a question of its own. `fit` would count two draws with one text as one."""
    ballot = replace(example.ballot, question=f"{number} {example.ballot.question}")
    ballot.memo.update(example.ballot.memo)  # its paths are not read again
    return Graded(ballot, example.correct)


def as_rule(moves) -> dict:
    rule = {}
    for move in moves:
        rule.setdefault(move.start, {})[move.end] = as_vector(move.weights, SUMMARY)
    return rule


class Population:
    """Questions that are read once, so that a policy can be followed on all of them as arrays."""

    def __init__(self, examples: list[Graded]) -> None:
        self.examples, pool = examples, TrainingPool(examples, None)
        self.stages, features = pool.stages, pool.features(np.arange(len(examples)))
        in_file_order = [[range(size)] for size in pool.sizes]
        self.raw = episodes(dict(enumerate(pool.ballots)), in_file_order, self.stages, features)
        self.right = pool.right(self.raw, use_gold=True)

    def sample(self, seed: int) -> list[Graded]:
        draws = np.random.default_rng(seed).integers(len(self.examples), size=LABELLED)
        return [marked(self.examples[i], number) for number, i in enumerate(draws)]

    def under(self, policy) -> dict:
        """The share that the policy accepts, and the share of those that are wrong."""
        if policy.threshold is None:
            return {"answered": 0.0, "error": np.nan}
        pool = self.raw._replace(rows=policy.ranker.features.standardised(self.raw.rows))
        checks = max(move.end[1] for rule in policy.rules for move in rule)
        graph = Graph(pool, policy.ranker, self.stages.tolist(), checks, policy.usual_tokens)
        walks = [walk(graph, as_rule(moves)) for moves in policy.rules]
        states, mixture = graph.states, Mixture(*walks, policy.dearer_share)
        right = of_choice(states, self.right) > 0
        accepted = ~states.is_tied & (states.chance >= policy.threshold)
        self.check(replace(policy, dearer_share=0), (accepted & right)[mixture.cheap.state])
        answered, wrong = (mixture.each(each).mean() for each in (accepted, accepted & ~right))
        return {"answered": answered, "error": wrong / answered}

    def check(self, policy, accepted_and_right) -> None:
        """On the first few questions, the policy itself must do what the arrays say."""
        for example, expected in zip(self.examples[:REPLAYED], accepted_and_right, strict=False):
            watched = Watched(policy)
            path, _ = Recording(example.ballot).replay(watched, range(len(example.correct)))
            assert (watched.move.accepted and example.is_right(path)) == expected


class Watched:
    """A policy whose last move is kept, since a replay returns only the path that it chose."""

    def __init__(self, policy):
        self.policy, self.move = policy, None

    def step(self, ballot):
        self.move = self.policy.step(ballot)
        return self.move


@threadpool_limits.wrap(limits=1)
def trials_on(job) -> list[dict]:
    number, setting, source, fits = job
    if setting is None:
        name, examples = f"Simulated, {SIMULATED:,} questions", simulate(SIMULATED)
    else:
        questions = Release(source).pool(*setting)
        name, examples = label(*setting), [grade(each, StandardProtocol()) for each in questions]
    population, cases, rows = Population(examples), [*product(SPENDING, range(fits))], []
    for seed, (spending, _) in enumerate(cases, start=number * len(cases)):
        trainer = PolicyTrainer(calls=SPENDING[spending], max_error=MAX_ERROR)
        policy = trainer.fit(population.sample(seed))
        rows.append({"population": name, "spending": spending} | population.under(policy))
    return rows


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
    jobs = [(number, setting, source, fits) for number, setting in enumerate([None, *SETTINGS])]
    with ProcessPoolExecutor() as workers:
        trials = pd.DataFrame(row for rows in workers.map(trials_on, jobs) for row in rows)
    keys, release = ["population", "spending"], trials[~trials.population.str.startswith("Sim")]
    together = release.assign(population=f"**All {len(SETTINGS)} settings**")
    rows = [
        dict(zip(keys, key, strict=True)) | summary(each)
        for key, each in pd.concat([together, trials]).groupby(keys, sort=False)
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
