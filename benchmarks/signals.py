"""Set `learned` beside voting, the best single model and scorio's rules, on public pools.

    python benchmarks/signals.py

It reads the files in `POOLS` from the reference data, and writes reports/signals/. scorio is a
development requirement.
"""

import hashlib
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from results import ROOT, shared
from scipy.special import expit
from scorio import aggregate

from answer_calib import load
from answer_calib.analysis.outcomes import methods_for, out_of_fold
from answer_calib.analysis.statistics import accuracy_interval, difference_interval, paired_test
from answer_calib.analysis.worth import model_table, signal_table
from answer_calib.commands.answers import protocol_for
from answer_calib.core.ballot import Graded, grade
from answer_calib.core.signals import OnSignal, signal_names
from answer_calib.io.files import write_csv, write_text
from answer_calib.learning.fitting import groups
from answer_calib.learning.methods import Method


class Source(NamedTuple):
    repository: str
    commit: str
    form: str
    answers: str = "auto"


SAMPLE, CONVERTED, PUBLISHED = "a seeded sample, converted", "converted", "the source's own format"
ZERO_EVAL = Source("WildEval/ZeroEval", "8c1485edf12c6efb5f69135a562927c5ad484059", SAMPLE)
BEST_OF_INF = Source(
    "jkomiyama/BoInf-code-publish", "fbcb0970b0e235e9e5d8d7f5f1a6c81fe96d259c", PUBLISHED
)
POOLS = {
    "pools/math_eight_models.jsonl.gz": ZERO_EVAL,
    "pools/code_outputs_four_models.jsonl.gz": ZERO_EVAL,
    "pools/mmlu_pro_three_models.jsonl.gz": Source(
        "TIGER-AI-Lab/MMLU-Pro", "f418b116db00b065c2aea046518d8fcf74d39872", SAMPLE
    ),
    "pools/gpqa_weak_verifier.jsonl.gz": Source(
        "nishadsinghi/sc-genrm-scaling", "269c565acd0deec34010b5f0e8fc6fff017482e5", CONVERTED
    ),
    "logs/qwen_math_rewards.jsonl.gz": Source(
        "QwenLM/Qwen2.5-Math", "a45202bd16f1ec06f433442dc1152d0074773465", PUBLISHED
    ),
    "pools/triviaqa.jsonl.gz": Source(
        "zlin7/UQ-NLG", "ecaea91741a6c1076e9069b56d32a9929eea8ff9", CONVERTED, "text"
    ),
    "pools/analysis_aime2025_Qwen3-14B.jsonl": BEST_OF_INF,
    "pools/analysis_gpqa_diamond_gpt-oss-20b.jsonl": BEST_OF_INF,
    "pools/analysis_math500_gpt-oss-20b.jsonl": BEST_OF_INF,
}
ON_ANY_SCALE = [
    "best_of_n",
    "majority_of_the_bests",
    "best_of_majority",
    "weighted_majority_vote",
    "softmax_weighted_vote",
    "rank_weighted_vote",
    "filtered_vote",
]
ON_PROBABILITIES = ["logit_weighted_vote", "cges_vote"]

PAGE = """# Signals and several models

`learned`, out of fold, beside voting, the best single model and the best rule of scorio {scorio}.
Accuracies are percentages. The last columns are `learned` less the best of those three, with its
95% interval and McNemar's p. The best model and the best rule are picked on the questions that
they are scored on, which favours them. [accuracy.csv](accuracy.csv) has every method.

{table}

scorio's rules get the answers as this project reads them, and keep their default settings. Without
a signal, only its majority vote applies. The two that need probabilities get a raw reward's
logistic function. Its one rule that must be fitted, `kde_weighted_vote`, is not run. A path with
no answer is wrong.

How `learned` treats signals and models was chosen among about ten variants, on these same pools
(dealt into other folds) and on simulated signals. So its figures here are somewhat optimistic.
Only two of the pools have a signal, both are small, and neither signal is a log-probability.

## What each signal is worth

AUC is how often a right path has a higher signal than a wrong path of the same question, with its
95% interval. 50 is chance.

{worth}

## Sources

{sources}

Regenerate with `python benchmarks/signals.py`.
"""


def right_by(method: Method, examples: list[Graded]) -> list[bool]:
    decisions = out_of_fold(method, examples)
    return [e.is_right(d.path) for e, d in zip(examples, decisions, strict=True)]


def right_by_scorio(rule: str, examples: list[Graded], *scores: list[np.ndarray]) -> list[bool]:
    right = []
    for example, *own in zip(examples, *scores, strict=True):
        answer = getattr(aggregate, rule)(list(example.ballot.answers), *own)
        right.append(example.is_right(example.ballot.first.get(answer)))
    return right


def scorio_columns(examples: list[Graded]) -> dict[str, list[bool]]:
    columns = {"majority_vote": right_by_scorio("majority_vote", examples)}
    ballots = [example.ballot for example in examples]
    for signal in signal_names(ballots):
        filled = [(OnSignal(signal).filled(ballot), len(ballot.paths)) for ballot in ballots]
        raw = [np.array([values.get(i, 0) for i in range(size)]) for values, size in filled]
        bounded = all(((each >= 0) & (each <= 1)).all() for each in raw)
        chances = [(each if bounded else expit(each)).clip(1e-6, 1 - 1e-6) for each in raw]
        for rule in ON_ANY_SCALE + ON_PROBABILITIES:
            scores = raw if rule in ON_ANY_SCALE else chances
            columns[f"{rule}({signal})"] = right_by_scorio(rule, examples, scores)
    return columns


def right_alone(model: str, example: Graded) -> float:
    pairs = zip(example.ballot.paths, example.correct, strict=True)
    return float(np.mean([right for path, right in pairs if path.model == model] or [0]))


def measure(examples: list[Graded]) -> pd.DataFrame:
    """A row for each method, with `learned`'s paired difference from it."""
    families = {
        "answer_calib": {name: right_by(m, examples) for name, m in methods_for(examples).items()},
        "model": {m: [right_alone(m, e) for e in examples] for m in model_table(examples).model},
        "scorio": scorio_columns(examples),
    }
    group = pd.Series(groups([example.ballot for example in examples]))
    learned, rows = pd.Series(families["answer_calib"]["learned"], dtype=float), []
    for family, columns in families.items():
        for name, right in columns.items():
            gain = learned - (correct := pd.Series(right, dtype=float))
            against = *difference_interval(gain, group), paired_test(gain, group)
            rows.append((family, name, *accuracy_interval(correct, group), *against, len(examples)))
    names = "family method accuracy low high lead lead_low lead_high p_value questions"
    return pd.DataFrame(rows, columns=names.split())


def headline(rows: pd.DataFrame) -> dict[str, object]:
    """The vote, each family's best, and `learned` against the best of them."""
    ranked = rows.sort_values("accuracy", ascending=False, kind="stable")
    own, vote = rows.set_index("method").accuracy, ranked.method == "self-consistency"
    best = {
        family: f"{row.accuracy:.1f} ({row.method})"
        for family, row in ranked.groupby("family").first().iterrows()
    }
    rival = ranked[vote | (ranked.family != "answer_calib")].iloc[0]
    return {
        "questions": rival.questions,
        "vote": own["self-consistency"],
        "best model": best.get("model", ""),
        "best of scorio": best["scorio"],
        "learned": own["learned"],
        "less the best": f"{rival.lead:+.1f} ({rival.lead_low:+.1f} to {rival.lead_high:+.1f})",
        "p": rival.p_value,
    }


def main(data: Path, out: Path) -> None:
    tables, worth, sources = {}, {}, []
    for file, source in POOLS.items():
        name, protocol = Path(file).name.partition(".")[0], protocol_for(source.answers)
        examples = [grade(question, protocol) for question in load(data / file)]
        tables[name], worth[name] = measure(examples), signal_table(examples)
        digest = hashlib.sha256((data / file).read_bytes()).hexdigest()
        sources.append(
            f"- `{file}`: [{source.repository}](https://github.com/{source.repository}) at "
            f"`{source.commit}`; {source.form}; answers read as `{source.answers}`; "
            f"SHA-256 `{digest}`"
        )
    write_csv(pd.concat(tables, names=["pool"]).reset_index("pool").round(4), out / "accuracy.csv")
    table = pd.DataFrame([{"pool": name} | headline(rows) for name, rows in tables.items()])
    signals = pd.concat({k: rows for k, rows in worth.items() if len(rows)}, names=["pool"])
    page = PAGE.format(
        scorio=version("scorio"),
        table=table.to_markdown(index=False, floatfmt=[*[".1f"] * (table.shape[1] - 1), ".3f"]),
        worth=signals.reset_index("pool").to_markdown(index=False, floatfmt=".1f"),
        sources="\n".join(sources),
    )
    write_text(page, out / "README.md")


if __name__ == "__main__":
    main(shared(), ROOT / "reports" / "signals")
