"""What a limit on errors accepts, and whether a budget holds, on unseen questions."""

import numpy as np

from answer_calib import calibrate_file, fit


def pool(count, seed, ease=(1.2, 0.5), paths=10, tokens=lambda ease: 100):
    """Each question's paths are right with its own chance, which is Beta(*ease)."""
    rng, records = np.random.default_rng(seed), []
    for number, chance in enumerate(rng.beta(*ease, size=count)):
        gold, *wrong = rng.permutation([*"123456"]).tolist()
        answers = np.where(rng.random(paths) < chance, gold, rng.choice(wrong, paths)).tolist()
        drawn = [{"answer": answer, "tokens": tokens(chance)} for answer in answers]
        records.append({"question": f"Question {seed} {number}", "gold": gold, "paths": drawn})
    return records


def outcomes(policy, records):
    """Whether each answer is accepted, and whether it is right."""
    pairs = zip(calibrate_file(records, policy=policy), records, strict=True)
    return np.array([(made.accepted, made.answer == each["gold"]) for made, each in pairs]).T


def test_a_tight_limit_on_a_small_budget_accepts_half_of_the_answers():
    policy = fit(pool(600, 0), calls=2.5, max_error=0.05)
    accepted, right = outcomes(policy, pool(200, 1))
    assert accepted.mean() > 0.45 and right[accepted].mean() >= 0.95


def test_a_pool_a_little_worse_than_the_limit_has_most_answers_accepted():
    policy = fit(pool(300, 0, ease=(1.1, 0.55)), max_error=0.1)
    accepted, right = outcomes(policy, pool(200, 1, ease=(1.1, 0.55)))
    assert right.mean() < 0.9 <= right[accepted].mean() and accepted.mean() > 0.75


def test_accuracy_is_not_given_up_where_the_limit_gains_nothing_by_it():
    records, unseen = pool(150, 0), pool(60, 1)
    loose, out_of_reach = (fit(records, calls=3, max_error=limit) for limit in (0.5, 0.001))
    assert loose.expected.accepted > 0.9 and out_of_reach.expected.accepted == 0
    first, second = ([*calibrate_file(unseen, policy=each)] for each in (loose, out_of_reach))
    assert [(d.answer, d.calls) for d in first] == [(d.answer, d.calls) for d in second]


def test_a_budget_fitted_on_a_few_uneven_questions_is_seldom_passed():
    """Hard questions take both more paths and longer ones, as with a reasoning model."""

    def uneven(count, seed):
        return pool(count, seed, (0.8, 0.3), 16, lambda ease: int(1000 + 9000 * (1 - ease)))

    unseen, policies = uneven(80, 99), [fit(uneven(15, seed), tokens=12_000) for seed in range(6)]
    spent = [np.mean([d.tokens for d in calibrate_file(unseen, policy=each)]) for each in policies]
    assert sum(each > 1.1 * 12_000 for each in spent) <= 1 and 8000 < np.mean(spent) < 12_000
    assert "more could overrun it" in policies[0].notes[-1]
