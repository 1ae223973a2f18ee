"""Set the fitted cascades beside BARGAIN and the two-agree rule, on the same folds.

    python benchmarks/cascade_peers.py

It reads the priced pools in ANSWER_CALIB_SHARED, and our own curves from
reports/cascades/dollars.csv, so run nbs/reports/cascades.ipynb first. BARGAIN is installed from
PyPI into a temporary folder.
"""

import subprocess
import sys
from itertools import permutations
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from results import ROOT, save, shared

from answer_calib.analysis.dollars import MATCH_LIMITS, Models
from answer_calib.analysis.outcomes import FOLDS
from answer_calib.commands.inputs import open_pool
from answer_calib.learning.fitting import folds_of, groups

BARGAIN = "bargain==0.1.3"
POOLS = {
    "GSM8K": "priced_zeroeval_gsm",
    "CRUXEval": "priced_zeroeval_crux",
    "MATH500": "priced_boinf_math500",
    "AIME": "priced_boinf_aime",
}


class Calls(NamedTuple):
    """A model's reply, or a proxy's, for each question (rows) in each order (columns)."""

    answer: np.ndarray  # a number for each distinct answer, or -1
    right: np.ndarray
    cost: np.ndarray
    score: np.ndarray  # from 0 to 1, where shorter replies are higher


def calls_of(pool, model, skip=0):
    rows = []
    for example, numbers in zip(pool.examples, pool.numbers, strict=True):
        ballot, own = example.ballot, np.roll(numbers[model], -skip)
        for i in np.resize(own, pool.orders):
            answer, path = ballot.first.get(ballot.answers[i], -1), ballot.paths[i]
            rows.append((answer, example.correct[i], path.cost, path.tokens))
    answer, right, cost, tokens = np.array(rows, float).T.reshape(4, -1, pool.orders)
    jitter = 1e-7 * np.random.default_rng(0).random(tokens.shape)  # so that no two scores tie
    return Calls(answer, right, cost, (answer >= 0) / (2 + tokens / tokens.mean()) + jitter)


def agreeing(one, other):
    """The first's reply, which is surest where the other gives the same answer."""
    agree = (one.answer == other.answer) & (one.answer >= 0)
    return one._replace(cost=one.cost + other.cost, score=agree + one.score + other.score)


def proxies(pool):
    """Every cheaper model alone, and every two cheaper replies."""
    cheaper = pool.names[: pool.names.index(pool.reference)]
    alone = [calls_of(pool, model) for model in cheaper]
    again = [calls_of(pool, model, skip=1) for model in cheaper if pool.orders > 1]
    pairs = [*permutations(alone, 2), *zip(alone, again, strict=False)]
    return alone + [agreeing(*pair) for pair in pairs]


def cost_within(limit, proxy, oracle, training):
    """What the proxy would cost on the training questions, at the best threshold for `limit`."""
    order = np.argsort(-proxy.score[training].ravel())
    differs = (proxy.answer != oracle.answer)[training].ravel()[order]
    escalated = order[differs.cumsum() > limit * len(order)]
    return proxy.cost[training].mean() + oracle.cost[training].ravel()[escalated].sum() / len(order)


def bargain_threshold(limit, proxy, oracle, training):
    """The lowest score that BARGAIN_A trusts, from each training question's first replies."""
    from BARGAIN import BARGAIN_A, Oracle, Proxy

    class RecordedProxy(Proxy):
        def proxy_func(self, question):
            return proxy.answer[question, 0], proxy.score[question, 0]

    class RecordedOracle(Oracle):
        def oracle_func(self, question, said):
            return oracle.answer[question, 0] == said, oracle.answer[question, 0]

    models = RecordedProxy(False, max_workers=1), RecordedOracle(False, max_workers=1)
    bargain, trusted = BARGAIN_A(*models, target=1 - limit, delta=0.1, verbose=False), []
    test = bargain._BARGAIN_A__sample_till_confident_above_target

    def noting(*arguments):  # it returns only answers, so its threshold is read off its tests
        result = test(*arguments)
        trusted.extend([arguments[5]] if result[0] else [])
        return result

    bargain._BARGAIN_A__sample_till_confident_above_target = noting
    with np.errstate(all="ignore"):
        bargain.process(training)
    return np.sort(proxy.score[training, 0])[::-1][trusted[-1]] if trusted else np.inf


def bargain(pool, candidates, limit):
    """Out of fold: its accuracy and disagreement in percent, and its dollars a question."""
    fold_of = folds_of(groups([example.ballot for example in pool.examples]), FOLDS)
    oracle = calls_of(pool, pool.reference)
    results = np.zeros((3, *oracle.cost.shape))
    for fold in range(FOLDS):
        training, unseen = np.flatnonzero(fold_of != fold), fold_of == fold
        proxy = min(candidates, key=lambda each: cost_within(limit, each, oracle, training))
        kept = proxy.score >= bargain_threshold(limit, proxy, oracle, training)
        cost = proxy.cost + oracle.cost * ~kept
        if cost[training].mean() >= oracle.cost[training].mean():  # then nobody would use it
            kept, cost = kept & False, oracle.cost
        right = np.where(kept, proxy.right, oracle.right)
        each = np.array([100 * right, 100 * (kept & (proxy.answer != oracle.answer)), cost])
        results[:, unseen] = each[:, unseen]
    return results.mean(axis=(1, 2))


def rows_of(name, pool, ours):
    """Each peer's point, beside our fitted curve at that cost and our match at that limit."""
    curve, candidates = ours[ours.policy == "fitted"].sort_values("cost"), proxies(pool)
    price = pool.prices[pool.reference]

    def row(peer, accuracy, cost):
        fitted = np.interp(cost, curve.cost, curve.accuracy)
        point = {"Accuracy": accuracy, "Cost": cost / price}
        return {"Peer": peer, "Pool": name, **point, "Gain of `--dollars`": fitted - accuracy}

    rule = ours[ours.policy == "two-agree"].iloc[0]
    yield row("Two agree", rule.accuracy, rule.cost)
    for limit in MATCH_LIMITS:
        accuracy, differs, cost = bargain(pool, candidates, limit)
        match = ours[ours.policy.eq("match") & ours.dial.eq(limit)].iloc[0]
        matched = {"`--match` accuracy": match.accuracy, "`--match` cost": match.cost / price}
        yield row(f"BARGAIN, {limit:.0%}", accuracy, cost) | {"Differs": differs} | matched


def shown(table):
    formats = {name: "{:.2f}" if "ost" in name else "{:.1f}" for name in table.select_dtypes(float)}
    formats["Gain of `--dollars`"] = "{:+.1f}"
    cells = {name: table[name].map(form.format, "ignore") for name, form in formats.items()}
    return table.assign(**cells).fillna("").to_markdown(index=False, disable_numparse=True)


ABOUT = f"""
Every row is scored on unseen questions, in the five folds of
[the cascades' report](../cascades/README.md), whose prices are estimates. Accuracies are
percentages, and a cost is a share of the best model's price. "Gain" is the accuracy of
`fit --dollars` at the peer's cost, read off its curve, less the peer's. It uses gold, which neither
peer needs. `fit --match` uses none, and has BARGAIN's limit and 90% confidence. "Differs" is how
often BARGAIN's answer was not the best model's.

BARGAIN (Zeighami et al., 2025; `{BARGAIN}`) trusts a cheap proxy above a threshold on its score.
These pools have no log-probabilities, which are its usual score, so it is given every help instead:

- Its proxy is any cheaper model, scored by the shortness of its reply, or any two cheaper replies,
  scored by whether they agree and then by shortness. The training folds choose the proxy.
- It sets its threshold on the training folds, where the best model's replies are free.
- Where it would cost more than the best model alone, it is that model alone.

Its guarantee is for the batch that it sampled, and ours is for new questions, which takes more
evidence.
"""

if __name__ == "__main__":
    folder, rows = shared() / "pools", []
    ours = pd.read_csv(ROOT / "reports" / "cascades" / "dollars.csv")
    with TemporaryDirectory() as peers:
        install = ["install", "--quiet", "--no-deps", "--target", peers, BARGAIN]
        subprocess.run([sys.executable, "-m", "pip", *install], check=True)
        sys.path.append(peers)
        for name, file in POOLS.items():
            read = open_pool(folder / f"{file}.jsonl.gz", "standard", None, interleave=True)
            rows += rows_of(name, Models(read.examples), ours[ours.pool == name])
    table = pd.DataFrame(rows)
    means = table.groupby("Peer", sort=False, as_index=False).mean(numeric_only=True)
    parts = "## Means over the pools", shown(means), "## Each pool", shown(table)
    save("cascade_peers", "Cascades beside BARGAIN and the two-agree rule", ABOUT, *parts)
