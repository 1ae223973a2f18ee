"""What a cascade gets for its budget, how often `fit --match` passes its limit, and fitting time.

    python benchmarks/cascade.py [--splits 3] [--fits 10]

The budgets go through `fit` and `calibrate_file`, as a user's would. For the limit, a population is
the first questions of a priced pool. Each fit gets independent draws from it, and its policy is
then replayed on all of it, which gives its true share of differing answers.
"""

import argparse
import resource
import subprocess
import sys
from dataclasses import replace
from itertools import islice
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from results import save, shared
from scipy.stats import binomtest

from answer_calib import calibrate_file, fit, load
from answer_calib.answers.standard import StandardProtocol
from answer_calib.core.ballot import Ballot, Graded, grade
from answer_calib.core.loop import Recording
from answer_calib.learning.chains import graded_by
from answer_calib.learning.fitting import PolicyTrainer

LIMIT, QUESTIONS, FOLDS = 0.05, 400, 3
POOLS = {  # the file, its most accurate model, and the budget as a share of that model's price
    "GSM8K": ("priced_zeroeval_gsm", "claude-3-5-sonnet-20241022", 0.2),
    "CRUXEval": ("priced_zeroeval_crux", "gpt-4o-2024-08-06", 0.5),
    "MATH500": ("priced_boinf_math500", "Qwen3-30B-A3B-Thinking-2507", 0.6),
    "AIME": ("priced_boinf_aime", "Qwen3-30B-A3B-Thinking-2507", 1),
}
LARGE_POOLS = ("GSM8K", "CRUXEval", "MATH500")


def file_of(pool):
    return shared() / "pools" / f"{POOLS[pool][0]}.jsonl.gz"


def out_of_fold(examples, questions, dollars, seed):
    """The accuracy and the mean dollars of one split."""
    fold_of, results = np.random.default_rng(seed).permutation(len(questions)) % FOLDS, []
    for fold in range(FOLDS):
        policy = fit([questions[i] for i in np.flatnonzero(fold_of != fold)], dollars=dollars)
        unseen = np.flatnonzero(fold_of == fold)
        decisions = calibrate_file([questions[i] for i in unseen], policy=policy)
        pairs = zip(unseen, decisions, strict=True)
        results += [(examples[i].is_right(each.path), each.cost) for i, each in pairs]
    return np.mean(results, axis=0)


def for_its_budget(pool, splits):
    """A row of the first table. A replay starts at a model's first path, so that is "alone"."""
    questions, (_, model, share) = [*load(file_of(pool))], POOLS[pool]
    examples = [grade(question, StandardProtocol()) for question in questions]
    own = [[path.model for path in q.paths].index(model) for q in questions]
    alone = np.mean([e.correct[i] for e, i in zip(examples, own, strict=True)])
    price = np.mean([q.paths[i].cost for q, i in zip(questions, own, strict=True)])
    runs = np.array([out_of_fold(examples, questions, share * price, s) for s in range(splits)])
    return {
        "Pool": pool,
        "Best model": f"{alone:.1%}",
        "Budget": f"{share:.2f}",
        "Accuracy": f"{runs[:, 0].mean():.1%}",
        "Spent": f"{runs[:, 1].mean() / price:.2f}",
        "Each split": ", ".join(f"{right:.1%} at {cost / price:.2f}" for right, cost in runs),
    }


def population(pool) -> list[Graded]:
    examples = []
    for question in islice(load(file_of(pool)), QUESTIONS):
        paths = tuple(path.model_copy(update={"text": ""}) for path in question.paths)
        ballot = Ballot(paths, StandardProtocol().read(question).answers)
        examples.append(graded_by(ballot, POOLS[pool][1]))
    return examples


def on_everything(policy, examples):
    """The share of answers that differ, and the mean dollars, over both of the policy's rules."""
    total = np.zeros(2)
    for is_dear, share in enumerate([1 - policy.dearer_share, policy.dearer_share]):
        rule = replace(policy, dearer_share=is_dear)
        for each in examples if share else ():
            path, cost = Recording(each.ballot).replay(rule, range(len(each.correct)))
            is_own = path is not None and each.ballot.paths[path].model == policy.match
            total += share * np.array([not (is_own or each.is_right(path)), cost.dollars])
    return total / len(examples)


def resampled(pool, fits):
    examples, rng, model = population(pool), np.random.default_rng(0), POOLS[pool][1]
    alone = np.mean([next(p.cost for p in e.ballot.paths if p.model == model) for e in examples])
    for _ in range(fits):
        drawn = [examples[i] for i in rng.integers(len(examples), size=QUESTIONS)]
        drawn = [Graded(replace(e.ballot, id=i), e.correct) for i, e in enumerate(drawn)]
        policy = PolicyTrainer(match=model, max_error=LIMIT).fit(drawn)
        differs, dollars = on_everything(policy, examples)
        yield {"pool": pool, "differs": differs, "price": dollars / alone}


def seconds_to_fit(*options):
    """The CPU time of the whole command."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with TemporaryDirectory() as folder:
        command = ["fit", file_of("GSM8K"), *options, "--out", f"{folder}/policy.json"]
        program = "import sys; from answer_calib.cli.main import main; sys.exit(main(sys.argv[1:]))"
        subprocess.run([sys.executable, "-c", program, *command], check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(after[:2]) - sum(before[:2])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--fits", type=int, default=10, help="for each pool")
    parser.add_argument("--splits", type=int, default=3, help="of each pool into folds")
    given = parser.parse_args()
    budgets = pd.DataFrame([for_its_budget(pool, given.splits) for pool in POOLS])
    print(budgets.to_markdown(index=False), flush=True)
    fits = pd.DataFrame([row for pool in LARGE_POOLS for row in resampled(pool, given.fits)])
    rows = [
        {
            "Pool": pool,
            "Fits over the limit": f"{(own.differs > LIMIT).sum()} of {len(own)}",
            "Answers that differ": f"{own.differs.mean():.1%}",
            "At worst": f"{own.differs.max():.1%}",
            "Share of the model's price": f"{own.price.mean():.2f}",
        }
        for pool, own in fits.groupby("pool", sort=False)
    ]
    over = int((fits.differs > LIMIT).sum())
    low, high = binomtest(over, len(fits)).proportion_ci()
    options = ["--calls 3", "--dollars 0.0004", f"--match {POOLS['GSM8K'][1]}"]
    seconds = [seconds_to_fit(*each.split()) for each in options]
    times = [
        {"Option": f"`{each}`", "CPU seconds": f"{own:.1f}", "Ratio": f"{own / seconds[0]:.1f}"}
        for each, own in zip(options, seconds, strict=True)
    ]
    save(
        "cascade",
        "Fitting a cascade",
        f"## For a budget\n\nEach split has {FOLDS} random folds. `fit --dollars` sees all but "
        "one, and `calibrate` replays the policy on that one. The best model is scored on its "
        "first path, a budget is a share of that path's price, and all prices are estimates. [The "
        "cascades' report](../cascades/README.md) has the pools' sources and whole curves.",
        budgets,
        f"## The limit of `--match`\n\nEach fit draws {QUESTIONS} questions, with replacement and "
        f"without gold, from the first {QUESTIONS} of a pool. It is to match the most accurate "
        f"model on all but {LIMIT:.0%} of them, and is then replayed on all {QUESTIONS}. Replies "
        f"are cut down to their answers. The limit was passed in {over} of {len(fits)} fits (95% "
        f"interval: {low:.0%} to {high:.0%}). The promise is at most a tenth.",
        pd.DataFrame(rows),
        "## The time to fit\n\n`answer-calib fit` on GSM8K's 1,319 questions and nine models.",
        pd.DataFrame(times),
    )


if __name__ == "__main__":
    main()
