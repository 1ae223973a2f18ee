"""Replay the stopping rules on answers sampled from recent reasoning models.

    python benchmarks/recent_pools.py POOLS reports/recent

POOLS is a folder with the analysis_*.jsonl files of github.com/jkomiyama/BoInf-code-publish (MIT),
at commit fbcb0970b0e235e9e5d8d7f5f1a6c81fe96d259c. They hold answers and token counts, but no path
text and no verification.
"""

import hashlib
import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from answer_calib import Question
from answer_calib.analysis.budget import budget_table
from answer_calib.core.answers.standard import StandardProtocol
from answer_calib.core.ballot import Graded, grade
from answer_calib.io.files import write_csv, write_text
from answer_calib.report.plots import plot_budget
from answer_calib.report.theme import use_theme

PATHS = 80
PAGE = """# Stopping rules on recent reasoning models

Each question's first {paths} answers, replayed in seeded shuffles. These pools have no verdicts,
so `lead` stops at a lead of three and checks nothing. `gain` is the difference in points from
voting on all {paths} (`vote`), with its 95% interval. Costs are means a question. The rule was not
tuned on these pools.

![Accuracy against tokens](budget.png)

{table}

{losses}

Regenerate with `python benchmarks/recent_pools.py POOLS reports/recent`. The data is from
[jkomiyama/BoInf-code-publish](https://github.com/jkomiyama/BoInf-code-publish) (MIT) at commit
`fbcb0970b0e235e9e5d8d7f5f1a6c81fe96d259c`:

{checksums}
"""


def examples_in(file: Path) -> list[Graded]:
    examples = []
    for row in map(json.loads, file.read_text(encoding="utf-8").splitlines()):
        paths = [{"answer": answer, "tokens": n} for answer, n in row["all_answers"][:PATHS]]
        question = Question(id=row["problem_num"], gold=row["gold_answer"], paths=paths)
        examples.append(grade(question, StandardProtocol()))
    return examples


def losses(pool: str, rows: pd.DataFrame) -> str:
    lead, adaptive = (rows.set_index("policy").loc[name] for name in ("lead", "adaptive"))
    return (
        f"- {pool}: `lead` is {lead.accuracy - adaptive.accuracy:+.1f} points from "
        f"Adaptive-Consistency on {lead.tokens / adaptive.tokens:.0%} of its tokens, and "
        f"{lead.gain:+.1f} from the full vote."
    )


def main(pools: Path, out: Path) -> None:
    files = {f.stem.removeprefix("analysis_"): f for f in sorted(pools.glob("analysis_*.jsonl"))}
    tables = {name: budget_table(examples_in(file)) for name, file in files.items()}
    table = pd.concat(tables, names=["pool"]).reset_index("pool")
    write_csv(table.round(2), out / "budget.csv")

    use_theme()
    figure, axes = plt.subplots(1, len(tables), figsize=(15, 4.2), layout="constrained")
    for ax, (name, rows) in zip(axes, tables.items(), strict=True):
        plot_budget(rows, ax, cost="tokens")
        ax.set_title(name)
    figure.savefig(out / "budget.png")

    columns = ["pool", "policy", "accuracy", "paths", "tokens", "gain", "gain_low", "gain_high"]
    shown = table.loc[~table["policy"].str.contains("@"), columns].round(1).round({"tokens": 0})
    digests = {f.name: hashlib.sha256(f.read_bytes()).hexdigest() for f in files.values()}
    page = PAGE.format(
        paths=PATHS,
        table=shown.astype(object)
        .where(shown.notna(), None)
        .to_markdown(index=False, floatfmt=".7g"),
        losses="\n".join(losses(name, rows) for name, rows in tables.items()),
        checksums="\n".join(f"- `{name}`: SHA-256 `{digest}`" for name, digest in digests.items()),
    )
    write_text(page, out / "README.md")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
