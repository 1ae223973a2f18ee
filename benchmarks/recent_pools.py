"""Accuracy against tokens, when one recent reasoning model is sampled again and again.

    python benchmarks/recent_pools.py

It reads pools/analysis_*.jsonl from the reference data, and writes reports/recent/.
"""

import hashlib
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from results import ROOT, shared

from answer_calib import load
from answer_calib.analysis import budget
from answer_calib.analysis.statistics import difference_interval
from answer_calib.commands.answers import protocol_for
from answer_calib.core.ballot import Graded, grade
from answer_calib.io.files import write_csv, write_text
from answer_calib.learning.fitting import PolicyTrainer, cross_validate
from answer_calib.paper.exhibit import intervals, markdown_table, rounded
from answer_calib.report.plots import plot_frontier, use_theme

PATHS, ORDERS = 80, 20
RULES = ["lead:2", "lead", "adaptive"]
BUDGETS = (1.5, 2, 3, 5, 8, 12, 20, 40)  # in paths' worth of tokens
PAGE = """# Resampling one recent reasoning model

Every policy is replayed on each question's first {paths} paths, in seeded orders. The fitted
policy has {orders} of them, and is scored out of fold, at several budgets (`fit --tokens`). These
pools hold answers and token counts: no verdicts, and no text for the fitted policy to read.

![Accuracy against tokens](tokens.png)

The table gives the fitted policy the budget that a named rule spent, and compares the two question
by question: `gain` is in points, with its 95% interval. Costs are means a question.

{table}

Data: [frontier.csv](frontier.csv) has every point, and [matched.csv](matched.csv) the table.
Regenerate with `python benchmarks/recent_pools.py`. The pools are from
[jkomiyama/BoInf-code-publish](https://github.com/jkomiyama/BoInf-code-publish) (MIT) at commit
`fbcb0970b0e235e9e5d8d7f5f1a6c81fe96d259c`.

{checksums}
"""


def examples_in(file: Path) -> list[Graded]:
    protocol = protocol_for("auto")
    return [grade(q.model_copy(update={"paths": q.paths[:PATHS]}), protocol) for q in load(file)]


def measure(examples: list[Graded]) -> dict[str, pd.DataFrame]:
    """The pool's `frontier`, and the fitted policy `matched` to each rule's tokens."""
    named = budget.replays(examples)
    spent = named.groupby("policy")["tokens"].mean()
    dials = [float(f"{paths * spent['vote@1']:.2g}") for paths in BUDGETS]
    trainers = [PolicyTrainer(tokens=tokens) for tokens in [*dials, *spent[RULES]]]
    runs = dict(zip([*dials, *RULES], cross_validate(examples, trainers, ORDERS), strict=True))
    matched = [against(named, rule, runs.pop(rule)) for rule in RULES]
    fitted = budget.as_table(examples, budget.fitted_means("fitted to tokens", runs))
    return {
        "frontier": budget.frontier(pd.concat([fitted, named], ignore_index=True)),
        "matched": pd.DataFrame(matched),
    }


def against(named, rule, runs):
    rows = named[named["policy"] == rule]
    gain = difference_interval(runs.correct.mean(axis=1) - rows["correct"], rows["group"])
    return {
        "questions": len(rows),
        "rule": rule,
        "accuracy": 100 * rows["correct"].mean(),
        "tokens": rows["tokens"].mean(),
        "fitted_accuracy": 100 * runs.correct.mean(),
        "fitted_tokens": runs.tokens.mean(),
        **dict(zip(["gain", "gain_low", "gain_high"], gain, strict=True)),
    }


def section(matched: pd.DataFrame) -> str:
    """The table of `matched` rows, and what it shows."""
    form = "{:.1f}% at {:,.0f}".format
    view = matched[["pool", "questions", "rule"]].copy()
    view["the rule, in tokens"] = [*map(form, matched["accuracy"], matched["tokens"])]
    view["fitted"] = [*map(form, matched["fitted_accuracy"], matched["fitted_tokens"])]
    view["gain"] = intervals(matched, "gain")
    pools = matched.groupby("pool", sort=False)
    wins, loses = pools["gain_low"].max() > 0, pools["gain_high"].min() < 0
    verdicts = {
        "It is measurably better than at least one rule on": wins,
        "It is measurably worse than at least one on": loses,
        "It gains nothing measurable on": ~wins,
    }
    lines = [
        f"- {text}: {', '.join(which.index[which]) or 'none'}." for text, which in verdicts.items()
    ]
    return "\n".join([markdown_table(view), "", *lines])


def draw(points: pd.DataFrame, file: Path) -> None:
    use_theme()
    pools = points.groupby("pool", sort=False)
    figure = Figure(figsize=(15, 5), layout="constrained")
    for ax, (name, own) in zip(figure.subplots(1, len(pools)), pools, strict=True):
        plot_frontier(own, ax, cost="tokens")
        ax.set_title(name)
    figure.savefig(file, metadata={"Software": None})


def main(pools: Path, out: Path) -> None:
    files = {f.stem.removeprefix("analysis_"): f for f in sorted(pools.glob("analysis_*.jsonl"))}
    measured = {name: measure(examples_in(file)) for name, file in files.items()}
    tables = {}
    for kind in ("frontier", "matched"):
        by_pool = {name: each[kind] for name, each in measured.items()}
        tables[kind] = pd.concat(by_pool, names=["pool"]).reset_index("pool")
        write_csv(rounded(tables[kind]), out / f"{kind}.csv")
    draw(tables["frontier"], out / "tokens.png")
    digests = {f.name: hashlib.sha256(f.read_bytes()).hexdigest() for f in files.values()}
    page = PAGE.format(
        paths=PATHS,
        orders=ORDERS,
        table=section(tables["matched"]),
        checksums="\n".join(f"- `{name}`: SHA-256 `{digest}`" for name, digest in digests.items()),
    )
    write_text(page, out / "README.md")


if __name__ == "__main__":
    main(shared() / "pools", ROOT / "reports" / "recent")
