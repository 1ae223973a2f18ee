"""The fitted policy's mathematics, on simulated pools whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest

from answer_calib import InputError
from answer_calib.analysis.simulation import simulate
from answer_calib.core.ballot import Ballot, Graded
from answer_calib.core.decision import Decision
from answer_calib.core.loop import Recording
from answer_calib.core.policies import Draw, policy_named
from answer_calib.core.records import Question
from answer_calib.learning.fitting import PolicyTrainer, cross_validate, folds_of, groups
from answer_calib.learning.guarantee import threshold_for
from answer_calib.learning.prefixes import orders


def pool(count, seed=0, path=lambda rng, right: {}, size=lambda rng: 10):
    """Questions whose paths have the further keys that `path` gives."""
    rng, examples = np.random.default_rng(seed), []
    for number in range(count):
        ease = rng.beta(1.2, 0.7)
        chances = [ease, *(1 - ease) * np.array([0.55, 0.25, 0.15, 0.05])]
        gold, *wrong = rng.permutation([*"1234"]).tolist()
        answers = [(gold, *wrong, None)[i] for i in rng.choice(5, size(rng), p=chances)]
        paths = [{"answer": answer} | path(rng, answer == gold) for answer in answers]
        question = Question(question=f"Question {seed} {number}", paths=paths)
        examples.append(Graded(Ballot.of(question, answers), tuple(a == gold for a in answers)))
    return examples


def signal(rng, right):
    return {"signals": {"reward": 1e6 + 1e3 * rng.normal(1.5 * right)}}


def replayed(policy, examples):
    """The means of being right, and of each cost."""
    rows = []
    for example in examples:
        size = len(example.correct)
        path, cost = Recording(example.ballot).replay(policy, range(size))
        rows.append({"right": int(example.is_right(path))} | vars(cost))
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


@pytest.fixture(scope="module")
def with_signal():
    return pool(400, path=signal), pool(300, seed=1, path=signal)


@pytest.fixture(scope="module")
def policy(with_signal):
    return PolicyTrainer(calls=3).fit(with_signal[0])


def test_a_signal_beats_the_full_vote_for_far_fewer_calls(policy, with_signal):
    fitted, vote = (replayed(each, with_signal[1]) for each in (policy, policy_named("vote")))
    assert fitted["calls"].mean() < 0.4 * vote["calls"].mean()
    assert fitted["right"].mean() > vote["right"].mean() + 0.03


def test_confidence_is_a_probability_wherever_it_stops():
    (runs,) = cross_validate(pool(1000, path=signal), [PolicyTrainer(calls=2.5)], orders=2)
    for stopped in (runs.paths == 1, runs.paths == 2, runs.paths > 2):
        assert abs(runs.confidence[stopped].mean() - runs.correct[stopped].mean()) < 0.04


def test_the_arrays_say_what_the_policy_does_step_by_step(monkeypatch):
    """Cross-validation never calls `step`, so the two must be held together."""
    from answer_calib.learning import fitting

    def verified(rng, right):
        return {"verified": int(right), "checks": 1, "tokens": int(rng.integers(20, 200))}

    def mixture_and_policy(fit, trainer):
        made.append(fitting.policy_of(fit, trainer, found := mixture(fit, trainer)))
        return found

    examples, made, mixture = pool(100, path=verified), [], fitting.Fit.mixture
    monkeypatch.setattr(fitting.Fit, "mixture", mixture_and_policy)
    (runs,) = cross_validate(examples, [PolicyTrainer(calls=3.3)], orders=2, folds=2)
    fold = folds_of(groups([example.ballot for example in examples]), 2)
    assert runs.verified_answers.any()
    for i, (example, shuffles) in enumerate(zip(examples, orders([10] * 100, 2), strict=True)):
        for k, order in enumerate(shuffles):
            path, cost = Recording(example.ballot).replay(made[fold[i]], order)
            expected = runs.correct[i, k], runs.calls[i, k], runs.rounds[i, k]
            assert (example.is_right(path), cost.calls, cost.rounds) == expected


@pytest.mark.parametrize(("skill", "buys"), [(0.5, False), (1.0, True)])
def test_checks_are_bought_only_if_they_tell_something(skill, buys):
    def verified(rng, right):
        return {"verified": int(right == (rng.random() < skill)), "checks": 1}

    fitted = PolicyTrainer(calls=4).fit(pool(300, path=verified))
    assert (fitted.needs == "verdicts") == buys
    unseen = pool(200, seed=1, path=verified)
    gain = replayed(fitted, unseen)["right"] - replayed(policy_named("vote"), unseen)["right"]
    assert (gain.mean() > 0.04) == buys


@pytest.mark.parametrize("rounds", [1, 2, 3])
def test_rounds_never_pass_their_cap(rounds):
    def both(rng, right):
        return signal(rng, right) | {"verified": int(right), "checks": 1}

    fitted = PolicyTrainer(calls=3.5, max_rounds=rounds).fit(pool(150, path=both))
    costs = replayed(fitted, pool(150, seed=1, path=both))
    assert costs["rounds"].max() == rounds
    assert fitted.expected.calls == pytest.approx(3.5)


@pytest.mark.parametrize("path", [signal, lambda *_: {}], ids=["a signal", "votes alone"])
def test_any_budget_is_met_on_new_questions(path):
    budgets = [
        (1, None),
        (1.5, None),
        (2.5, 1),
        (3, None),
        (3.5, 2),
        (3.5, 3),
        (6, None),
        (9.5, None),
    ]
    trainers = [PolicyTrainer(calls=calls, max_rounds=rounds) for calls, rounds in budgets]
    for trainer, runs in zip(
        trainers, cross_validate(pool(600, path=path), trainers, 3, 2), strict=True
    ):
        assert runs.calls.mean() == pytest.approx(trainer.calls, rel=0.1)


def test_a_budget_beyond_the_pool_is_noted():
    fitted = PolicyTrainer(calls=30).fit(pool(40))
    assert fitted.expected.calls == 10 and "not 30" in fitted.notes[0]


def test_a_budget_in_tokens():
    def long_when_wrong(rng, right):
        return {"tokens": int(rng.lognormal(6 - 0.7 * right, 0.4))}

    fitted = PolicyTrainer(tokens=1000).fit(pool(400, path=long_when_wrong))
    spent = replayed(fitted, pool(300, seed=1, path=long_when_wrong))["tokens"]
    assert spent.mean() == pytest.approx(1000, rel=0.1)
    with pytest.raises(InputError, match="needs the 'tokens'"):
        PolicyTrainer(tokens=1000).fit(pool(30))


@pytest.mark.parametrize("questions", [15, 300])
def test_on_votes_alone_it_is_no_worse_than_the_lead_at_that_cost(questions):
    """On few questions it stays under its budget, so the lead is taken at what it spends."""
    unseen = pool(400, seed=9)
    leads = [replayed(policy_named(f"lead:{n}", alpha=1), unseen) for n in (1, 2)]
    calls, right = ([lead[name].mean() for lead in leads] for name in ("calls", "right"))
    trainer = PolicyTrainer(calls=calls[1])
    fits = [replayed(trainer.fit(pool(questions, seed)), unseen) for seed in range(2)]
    spent, got = (np.mean([fit[name] for fit in fits]) for name in ("calls", "right"))
    assert spent > 0.85 * calls[1] and got >= np.interp(spent, calls, right) - 0.01


def test_pools_of_different_sizes_and_questions_with_no_paths():
    examples = pool(120, path=signal, size=lambda rng: rng.integers(0, 30))
    fitted = PolicyTrainer(calls=3).fit(examples)
    assert replayed(fitted, examples)["calls"].mean() == pytest.approx(3, rel=0.2)
    (runs,) = cross_validate(examples, [PolicyTrainer(calls=3)], orders=1, folds=2)
    assert (runs.paths[:, 0] <= [len(example.correct) for example in examples]).all()


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("size", [1, 2])
def test_tiny_pools_give_a_policy_that_promises_nothing(count, size):
    examples = [e for e in pool(20, size=lambda _: size) if e.ballot.voters][:count]
    fitted = PolicyTrainer(calls=2, max_error=0.05).fit(examples)
    assert not fitted.decide(examples[0].ballot).accepted
    assert "labelled questions" in fitted.notes[-1]


def test_several_right_answers_do_not_share_one_probability():
    """As with code graded by tests, where every reply differs."""
    rng, examples = np.random.default_rng(0), []
    for number in range(200):
        answers = [f"program {i}" for i in range(6)]
        question = Question(id=number, paths=[{"answer": answer} for answer in answers])
        examples.append(Graded(Ballot.of(question, answers), tuple(rng.random(6) < 0.8)))
    fitted = PolicyTrainer().fit(examples)
    assert fitted.decide(examples[0].ballot).confidence == pytest.approx(0.8, abs=0.08)


def test_without_gold_it_matches_the_vote_and_gives_no_probability():
    fitted = PolicyTrainer(calls=5).fit_unlabelled([e.ballot for e in pool(200)])
    ballots = [example.ballot for example in pool(200, seed=1)]
    chosen = [Recording(ballot).replay(fitted, range(10))[0] for ballot in ballots]
    votes = [
        b.votes[b.answers[i]] == max(b.votes.values()) for b, i in zip(ballots, chosen, strict=True)
    ]
    assert np.mean(votes) > 0.93
    decision = fitted.decide(ballots[0])
    assert not decision.is_probability and decision.confidence == max(ballots[0].agreement)
    with pytest.raises(InputError, match="needs questions with gold"):
        PolicyTrainer(max_error=0.1).fit_unlabelled(ballots)


def test_the_limit_holds_even_if_confidence_means_nothing():
    rng = np.random.default_rng(0)
    draws = [(rng.beta(9, 1, (2, 400)), rng.random(400) > 0.051) for _ in range(300)]
    passed = [
        threshold_for(*confidences, correct, 0.05) is not None for confidences, correct in draws
    ]
    assert np.mean(passed) <= 0.1


def test_gold_of_the_held_out_questions_moves_only_the_threshold(with_signal):
    trainer, examples, held_out = PolicyTrainer(calls=3, max_error=0.1), [*with_signal[0]], []

    def apply(policy, number):
        held_out.append(number)
        return policy.decide(examples[number].ballot)

    trainer.fit(examples, apply)
    honest = trainer.fit(examples)
    for i in held_out:
        examples[i] = replace(examples[i], correct=(True,) * 10)
    flattered = trainer.fit(examples)
    assert flattered.threshold < honest.threshold
    assert (flattered.ranker, flattered.rules) == (honest.ranker, honest.rules)


def test_copies_of_a_question_do_not_count_towards_the_guarantee():
    easy = [e for e in pool(200) if all(e.correct)][:20]
    assert PolicyTrainer(max_error=0.05).fit(easy * 30).threshold is None


def test_a_policy_that_never_saw_an_abstention_draws_again_after_one():
    answered = [e for e in pool(400, path=signal) if None not in e.ballot.answers]
    blank = Ballot.of(Question(question="Why?", paths=[""]), [None])
    assert isinstance(PolicyTrainer(calls=2).fit(answered).step(blank), Draw)


def test_it_copes_with_any_ballot(policy):
    for size in (0, 1, 7, 10, 25):
        ballot = pool(1, size=lambda _, size=size: size)[0].ballot
        move = policy.step(ballot)
        assert isinstance(move, Decision) or size + move.count <= 10
    assert policy.step(Ballot((), (), left=0)).answer is None


@pytest.mark.parametrize(
    "settings",
    [
        {"calls": 0.5},
        {"calls": float("nan")},
        {"calls": "3"},
        {"calls": True},
        {"price": 5},
        {"max_error": 5},
        {"max_error": 0},
        {"max_rounds": 1.5},
        {"calls": 3, "price": 0.01},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        PolicyTrainer(**settings)


def test_checks_on_record_for_few_answers_are_not_planned_on():
    lazy = [
        replace(e, ballot=replace(e.ballot, paths=pool(1)[0].ballot.paths)) if i % 2 else e
        for i, e in enumerate(simulate(60))
    ]
    assert not any(PolicyTrainer(price=0).fit(lazy).ranker.verdict)


def test_a_vote_never_counts_against_an_answer():
    """Even where the runner-up happens to be right more often, as in a small and hard pool."""
    examples = []
    for number in range(40):
        answers = [*"aaaaaaabbb"]
        question = Question(id=number, paths=[{"answer": answer} for answer in answers])
        gold = "b" if number % 4 else "a"
        examples.append(Graded(Ballot.of(question, answers), tuple(a == gold for a in answers)))
    decision = PolicyTrainer().fit(examples).decide(examples[0].ballot)
    assert decision.answer == "a" and decision.confidence < 0.55
