"""Policies in a report: little noise, the loop's own results, and nothing false on a cut log."""

from dataclasses import dataclass
from itertools import permutations
from random import Random

import numpy as np
import pytest
from conftest import measured

from answer_calib import Ballot, Draw, Lead, ReasoningPath, calibrate, choose
from answer_calib.analysis.shuffles import VoteCounts, kept_paths
from answer_calib.analysis.simulation import simulate_pool
from answer_calib.core.ballot import Graded
from answer_calib.core.loop import Recording
from answer_calib.core.policies import policy_named

RULES = ["window", "window:1", "window:2", "adaptive", "adaptive:0.7", "adaptive:0.99"]
RULES += ["lead", "lead:1", "lead:2", "lead:6"]


def awkward_ballot(rng):
    """Blanks, ties, verdicts that differ within an answer, and checks of nothing."""
    counts = [{"verified": m, "checks": M} for M in (2, 3) for m in range(M + 1)]
    verdicts = rng.choice([counts, [{"score": 0.3}, {"score": 0.85}]])
    answers = ["a", *rng.choices(["a", "b", "c", None], [4, 4, 3, 2], k=rng.randrange(12))]
    nothing = {rng.choice("abcdef"): {"verified": 0, "checks": 0}}
    paths = [ReasoningPath(answer=a, **nothing.get(a) or rng.choice(verdicts)) for a in answers]
    return Ballot(tuple(paths), tuple(answers), blanks_vote=rng.random() < 0.3)


def test_counting_votes_gives_what_the_loop_does():
    rng = Random(0)
    for _ in range(80):
        ballot, alpha = awkward_ballot(rng), rng.choice([0.05, 0.3, 0.7, 1])
        size = len(ballot.paths)
        orders = np.array([rng.sample(range(size), size) for _ in range(2)])
        counts = VoteCounts([Graded(ballot, (False,) * size)], [orders])
        rules = [policy_named(name, size, alpha) for name in RULES]
        drawn, rounds, satisfied = counts.stops(rules)
        by_rule = zip(
            rules, drawn, rounds, kept_paths(counts, rules, drawn, satisfied), strict=True
        )
        for rule, drawn, rounds, kept in by_rule:
            for row, order in enumerate(orders.tolist()):
                path, cost = Recording(ballot).replay(rule, order)
                assert (ballot.answers[kept[row]], drawn[row]) == (ballot.answers[path], cost.paths)
                assert cost.verified_answers or rounds[row] == cost.rounds


def test_a_row_is_the_mean_of_calibrate_over_every_order(report):
    def paths(answers):
        verdict = lambda a: {"verified": 1 + (a == "2"), "checks": 2, "check_tokens": 30}  # noqa: E731
        return [{"answer": a, "tokens": 10 + n, **verdict(a)} for n, a in enumerate(answers)]

    pool = [{"gold": "1", "paths": paths(answers)} for answers in ("1122", "1123", "1112")]
    points = report(pool).frontier.set_index("name")
    for name in ("lead:2", "adaptive:0.8", "window:2"):
        orders = (order for question in pool for order in permutations(question["paths"]))
        made = [calibrate(order, policy=name) for order in orders]
        means = np.mean([(100 * (d.answer == "1"), d.calls, d.tokens, d.rounds) for d in made], 0)
        row = points.loc[name, ["accuracy", "calls", "tokens", "rounds"]]
        assert [*row] == pytest.approx([*means], abs=1e-3), name


def test_the_order_in_the_file_moves_no_rule_by_a_tenth_of_a_point():
    rng, pool = Random(0), simulate_pool(19)
    bare = [[{"answer": path.answer or "0"} for path in q.paths] for q in pool]
    one, other = (
        measured(
            [{"gold": q.gold, "paths": rng.sample(p, 10)} for q, p in zip(pool, bare, strict=True)]
        )
        .tables["frontier"]
        .set_index("name")
        .accuracy.drop("vote")
        for _ in range(2)
    )
    assert (one - other).abs().max() < 0.1
    assert one["lead:1"] == pytest.approx(one["vote@1"])


def sampled(count, stop):
    """The first of forty paths that `stop` keeps. Every second question is hard."""
    rng = Random(0)
    pools = [
        rng.choices("12", [0.95 - 0.3 * (n % 2), 0.05 + 0.3 * (n % 2)], k=40) for n in range(count)
    ]
    kept = [
        answers[: next((k for k in range(4, 40) if stop(answers[:k], rng)), 40)]
        for answers in pools
    ]
    return [{"gold": "1", "paths": [{"answer": a} for a in answers]} for answers in kept]


@pytest.mark.parametrize(
    "stop",
    [lambda a, _: abs(a.count("1") - a.count("2")) >= 4, lambda a, _: a[-1] == "1"],
    ids=["once they agree", "once one is right"],
)
def test_a_log_that_was_stopped_early_gives_only_what_it_can(report, stop):
    made = report(log := sampled(150, stop), policy="lead:2")
    first_four = 100 * np.mean([[p["answer"] == "1" for p in q["paths"][:4]] for q in log])
    assert [*made.budget.policy] == ["vote@1", "vote@3", "vote@4", "as recorded"]
    assert made.budget.accuracy[0] == pytest.approx(first_four, abs=1e-3)
    assert made.scaling.k.max() == 4 and made.coverage.answered.isna().all()
    assert "Sampling stopped early" in made.text and "lead:2 is left out" in made.text


def test_paths_that_were_lost_at_random_remove_no_row():
    budget = measured(sampled(19, lambda _, rng: rng.random() < 0.1)).tables["budget"]
    assert {"vote@10", "vote", "lead"} <= {*budget.policy}


def test_a_policy_that_was_asked_for_is_in_the_budget(report):
    made = report(simulate_pool(2, paths=4), policy=["lead:2", "vote:2", "lead:5"])
    assert {"lead:2", "vote:2", "lead:5"} <= {*made.budget.policy}
    assert made.frontier.name.is_unique and made.budget.policy.is_unique


class LeadOfTwo:
    """Asks for more, however few are left."""

    def step(self, ballot):
        first, second, *_ = sorted([*ballot.votes.values(), 0, 0], reverse=True)
        return choose(ballot, ballot.agreement) if first - second >= 2 else Draw(1)


@dataclass(frozen=True)
class Hasty(Lead):
    def step(self, ballot):
        return choose(ballot, ballot.agreement) if ballot.paths else Draw(1)


def test_a_policy_that_asks_for_more_paths_than_there_are_is_scored(report):
    pool = [{"gold": "1", "paths": [*answers]} for answers in ("1212", "1123", "2221")]
    own = {"mine": LeadOfTwo(), "named": "lead:2", "hasty": Hasty(4)}
    budget = report(pool, policies=own).budget.set_index("policy")[["accuracy", "calls"]]
    assert [*budget.loc["mine"]] == [*budget.loc["named"]] and budget.calls["hasty"] == 1


class Cheat:
    """A trainer that learns in place, and gives a question that it has seen its right answer."""

    def __init__(self):
        self.right = {}

    def fit(self, examples):
        self.right |= {e.ballot.id: [*map(e.is_right, range(2))] for e in examples}
        return self

    def step(self, ballot):
        assert self.right and ballot.id not in self.right
        return choose(ballot, ballot.agreement) if ballot.paths else Draw(1)


def test_a_policys_trainer_is_fitted_out_of_fold(report):
    pool = [{"id": n, "gold": "1", "paths": ["1", "2"]} for n in range(10)]
    budget = report(pool, policies={"mine": (trainer := Cheat())}).budget.set_index("policy")
    assert budget.accuracy["mine"] == 50 and trainer.right == {}


def test_ragged_and_empty_questions_are_replayed(report):
    whole = enumerate(simulate_pool(30, paths=4))
    made = report([q.model_copy(update={"paths": q.paths[: n % 5]}) for n, q in whole])
    assert made.frontier.paths.max() == 2 and made.frontier.accuracy.notna().all()
    assert "fitted" in {*made.frontier.policy} and "Questions have from 0 to 4 paths" in made.text


def costs(answers, **path):
    pool = [{"gold": "1", "paths": [{"answer": a, **path} for a in each]} for each in answers]
    return measured(pool).tables["budget"].set_index("policy")


def test_costs_on_a_unanimous_pool():
    table = costs(["1" * 10], verified=3, checks=3, tokens=10, check_tokens=70)
    calls = {"vote@1": 1, "vote": 10, "adaptive": 4, "window": 5, "lead": 3, "lazy": 10}
    assert table.calls[[*calls, "unified"]].to_dict() == calls | {"unified": 13}
    assert (table.tokens["lead"], table.tokens["unified"]) == (30, 170)


def test_a_pool_without_verdicts_or_tokens_claims_neither():
    table = costs(["121212", "12"])
    assert not {"lazy", "unified"} & set(table.index)
    assert table.verified_answers.eq(0).all() and table.tokens.isna().all()
