"""`compare` on priced and mixed pools: accuracy against dollars, whatever the order of models."""

import json
import random
import re
import shlex

import numpy as np
import pandas as pd
import pytest

from answer_calib import Draw, calibrate, choose, compare, evaluate, load, write_pool
from answer_calib.analysis.simulation import simulate_models
from answer_calib.commands.inputs import open_pool

COLUMNS = ["policy", "dial", "accuracy", "low", "high", "cost"]


def records(count, **changes):
    return [q.model_dump(exclude_none=True) | changes for q in simulate_models(count)]


def panel(*models, count=6):
    """Each model is its name, its price and its answers, of which 1 is right."""
    paths = [{"model": m, "cost": c, "answer": a} for m, c, answers in models for a in answers]
    return [{"id": n, "gold": "1", "paths": paths} for n in range(count)]


def replayed(cli, made, file):
    """The lines of `calibrate`, under the policy that the page's first command fits."""
    assert cli(*shlex.split(made.commands[0])[1:]).code == 0
    lines = cli("calibrate", file, "--policy", made.out / "policy.json").out.splitlines()
    return pd.DataFrame(map(json.loads, lines))


def test_a_priced_pool_leads_with_dollars_and_its_command_saves(report, cli, tmp_path):
    write_pool(pool := simulate_models(300), file := tmp_path / "pool.jsonl")
    made = report(file, margin=5)
    assert [*made.dollars] == COLUMNS and made.dollars.eval("low <= accuracy <= high").all()
    rows = made.dollars.set_index("policy")
    for at, model in enumerate(["tiny", "small", "large"]):
        right = 100 * np.mean([q.paths[at].answer == q.gold for q in pool])
        assert rows.accuracy[model] == pytest.approx(right, abs=1e-3)
        assert rows.cost[model] == pytest.approx(pool[0].paths[at].cost)
    escalated = np.mean([q.paths[0].answer != q.paths[1].answer for q in pool])
    assert rows.cost["two-agree"] == pytest.approx(3e-4 + 3e-3 * escalated)
    assert (rows.cost["fitted"] <= 1.15 * rows.dial["fitted"]).all()

    assert made.html.split("<h2>")[1].startswith("Accuracy against dollars")
    assert {"dollars", "frontier", "scaling"} <= {file.stem for file in made.out.glob("*.png")}
    assert re.search("The decision Use “(fitted|match)", made.text) and " ask " in made.commands[1]
    losses = json.loads((made.out / "comparison.json").read_text())["advice"]["losses"]
    chosen = next(name for name in losses if losses[name] <= 5 and name != "two-agree")
    assert f"Use “{chosen}”" in made.text and "Could lose" in made.text
    assert re.search(rf"<td>{chosen}</td>(\s*<td>.*</td>){{3}}\s*<td>{losses[chosen]}<", made.html)
    lines = replayed(cli, made, file)
    assert lines.cost.mean() < 0.7 * rows.cost["large"]
    assert 100 * (lines.answer == [q.gold for q in pool]).mean() > rows.accuracy["large"] - 5


def test_without_gold_it_shows_agreement_and_recommends_a_match(report, cli, tmp_path):
    write_pool(load(records(400, gold=None)), file := tmp_path / "pool.jsonl")
    made = report(file)
    assert [*made.dollars] == [*COLUMNS, "agreement"] and made.dollars.accuracy.isna().all()
    rows = made.dollars.set_index("policy")
    assert rows.agreement["large"] == 100 > rows.agreement["small"] and "fitted" not in rows.index
    assert "gives the answer of large" in made.text
    assert "--match large" in made.commands[0]
    assert replayed(cli, made, file).cost.mean() < 0.7 * rows.cost["large"]


@pytest.mark.parametrize(
    ("pool", "said"),
    [
        (panel(("a", 1e-3, "1"), ("b", 1e-2, "2")), "Use “a alone”. There is nothing to save"),
        (panel(("a", 0, "1"), ("b", 0, "2")), "Use “a alone”. There is nothing to save"),
        (panel(("a", 0, "2"), ("b", 1e-2, "1")), "Use “b alone”. This pool does not show"),
        (records(5, gold=None), "Use “large alone”. This pool does not show"),
    ],
)
def test_it_says_when_there_is_nothing_to_save(report, cli, tmp_path, pool, said):
    write_pool(load(pool), file := tmp_path / "pool.jsonl")
    made = report(file)
    assert said in made.text
    assert "--match" in made.commands[0] or "--paths 1" in made.commands[0]  # so no cascade
    assert all(models == {said.split()[1][1:]: 1} for models in replayed(cli, made, file).models)


def test_a_first_path_that_happens_to_be_cheap_is_no_saving(report):
    pool = panel(("weak", 9e-4, "2"), ("best", 1e-3, "1"), ("best", 2e-3, "1"), count=40)
    pool[0] = pool[0] | {"gold": "3"}
    assert "The decision Use “best alone”" in report(pool, margin=30).text


def test_a_rule_of_thumb_that_keeps_up_is_not_passed_over(report):
    pool = panel(("a", 1e-4, "1"), ("b", 2e-4, "1"), ("best", 1e-2, "1"), count=19)
    for n, record in enumerate(pool[:12]):
        record["paths"] = [p | {"answer": "12"[m == n % 2]} for m, p in enumerate(record["paths"])]
    assert "But “two-agree” does keep up" in report(pool, margin=35).text


@pytest.mark.parametrize("between", [[], [("useless", 1e-3, "3")]])
def test_a_cheaper_model_that_keeps_up_is_recommended_alone(report, between):
    pool = panel(("cheap", 1e-4, "1"), *between, ("dear", 1e-2, "1"), count=18)
    pool += panel(("cheap", 1e-4, "2"), *between, ("dear", 1e-2, "1"), count=1)
    pool[-1]["id"] = "hard"
    assert "The decision Use “cheap alone”" in report(pool, margin=50).text


@pytest.mark.parametrize("priced", [True, False])
def test_no_figure_depends_on_the_order_of_models(report, priced):
    def in_order(seed):
        pool, rng = records(24), random.Random(seed)
        for record in pool:
            paths = [path | ({} if priced else {"cost": None}) for path in record["paths"]]
            record["paths"] = rng.sample(paths, 3) if seed else paths
        return pool

    one, other = (report(in_order(seed)).out for seed in (0, 1))
    assert (one / "dollars.csv").exists() == priced
    for file in [*one.glob("*.csv"), one / "learned.json"]:
        assert file.read_text() == (other / file.name).read_text(), file.name


def test_a_model_that_is_never_wrong_raises_no_alarm():
    def paths(n):
        answers = {"small": [n + 1, n + 2] if n % 4 == 0 else [n, n], "large": [n]}
        return [{"model": m, "answer": a, "cost": len(m)} for m in answers for a in answers[m]]

    pool = [{"id": n, "gold": n, "paths": paths(n)} for n in range(100)]
    assert open_pool(pool, "standard", None).alarms == []


def test_a_tie_between_models_goes_to_neither_by_its_place():
    pool = panel(("right", 1, "1"), ("wrong", 1, "2"), count=19)
    assert 20 < evaluate(pool).set_index("method").accuracy["self-consistency"] < 80


class Escalate:
    def step(self, ballot):
        if len(ballot.paths) < 2:
            return Draw(1, model=["small", "large"][len(ballot.paths)])
        return choose(ballot, [0, 1])


def test_a_policy_of_ones_own_is_priced_and_a_prompt_is_paid_for_whole(report):
    pool = panel(("small", 3e-6, "12"), ("large", 5e-5, "1"))
    for path in pool[0]["paths"][:2]:
        path |= {"prompt_cost": 4e-6, "request_paths": 2}
    rows = report(pool, policies={"mine": Escalate()}).dollars.set_index("policy")
    assert rows.accuracy.to_dict() == {"small": 50, "large": 100, "two-agree": 100, "mine": 100}
    assert [*rows.cost] == pytest.approx([5e-6, 5e-5, 5.6e-5, 5.5e-5])


def test_one_priced_model_has_every_policy_in_dollars(report):
    shared = {"cost": 3e-6, "prompt_cost": 6e-6, "request_paths": 3, "model": "m"}
    paths = [{"answer": "1", **shared}] * 3
    made = report([{"gold": "1", "paths": paths}, {"gold": "2", "paths": paths}])
    rows = made.dollars.fillna({"dial": 0}).set_index(["policy", "dial"]).cost
    assert [*made.dollars] == COLUMNS and rows["m", 0] == pytest.approx(7e-6)
    for policy, dial, name in [("vote", 3, "vote"), ("lead", 2, "lead:2")]:
        assert rows[policy, dial] == pytest.approx(calibrate(paths, policy=name).cost)
    assert made.html.split("<h2>")[1].startswith("Accuracy against dollars")


def test_no_price_is_guessed(report):
    pool = records(6)
    pool[0]["paths"] = pool[0]["paths"][:2]
    made = report(pool)
    assert "1 of 6 questions were cut short, or lack a priced path" in made.text
    assert made.comparison.questions.eq(5).all()
    for record in pool:
        del record["paths"][0]["cost"]
    made = report(pool)
    assert not hasattr(made, "dollars") and "some paths of tiny have no cost" in made.text


def test_the_terminal_ends_in_the_decision(cli, tmp_path, undrawn):
    write_pool(load(panel(("<a>", 1e-3, "1"), ("=b", 1e-2, "2"))), tmp_path / "pool.jsonl")
    result = cli("compare", tmp_path / "pool.jsonl", "--out", tmp_path / "out")
    assert "$10,000" in result.out and "Use “<a> alone”." in " ".join(result.err.split())
    assert "<a>" not in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "'=b," in (tmp_path / "out" / "dollars.csv").read_text()


def test_priced_pools_are_stacked(tmp_path, undrawn):
    compare({"a": records(3), "b": records(4)}, tmp_path)
    assert [*pd.read_csv(tmp_path / "dollars.csv")] == ["pool", *COLUMNS]
    assert pd.read_csv(tmp_path / "pools.csv").recommended.notna().all()
