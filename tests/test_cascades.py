"""`fit --dollars` and `fit --match`, on simulated pools of several priced models."""

import json
from itertools import cycle
from statistics import fmean

import numpy as np
import pytest

from answer_calib import InputError, calibrate_file, fit, load_policy, save_policy

MODELS = {"small": (0.001, 0.7, 2), "medium": (0.002, 0.78, 1), "large": (0.03, 0.95, 1)}


def priced(count, models=MODELS, seed=0, **extra):
    """`models` gives each one's price, accuracy and paths. Wrong answers seldom coincide."""
    rng, pool = np.random.default_rng(seed), []
    for number in range(count):
        gold, paths = int(rng.integers(100, 900)), []
        for model, (price, accuracy, size) in models.items():
            for _ in range(size):
                answer = gold if rng.random() < accuracy else gold + rng.integers(1, 30)
                paths.append({"answer": str(answer), "model": model, "cost": price} | extra)
        pool.append({"id": f"{seed}-{number}", "gold": str(gold), "paths": paths})
    return pool


def with_paths(pool, change):
    return [question | {"paths": change(question["paths"])} for question in pool]


def without(pool, model):
    return with_paths(pool, lambda paths: [path for path in paths if path["model"] != model])


def replayed(policy, pool):
    return list(calibrate_file(pool, policy=policy))


def accuracy(decisions, pool):
    return fmean(d.answer == q["gold"] for d, q in zip(decisions, pool, strict=True))


def spent(decisions):
    return fmean(decision.cost for decision in decisions)


TRAINING, UNSEEN = priced(300), priced(300, seed=1)


@pytest.fixture(scope="module")
def budgeted():
    return fit(TRAINING, dollars=0.008)


@pytest.fixture(scope="module")
def matching():
    return fit(TRAINING, match="large", max_error=0.1)


def test_a_cascade_is_as_accurate_as_the_best_model_within_its_budget(budgeted):
    decisions = replayed(budgeted, UNSEEN)
    assert spent(decisions) <= 0.008 * 1.1 and budgeted.expected.dollars <= 0.008 * 1.0001
    assert accuracy(decisions, UNSEEN) > 0.94
    for decision, question in zip(decisions, UNSEEN, strict=True):
        assert question["paths"][decision.path]["answer"] == decision.answer
        assert all(count <= budgeted.models[model] for model, count in decision.models.items())
        bill = sum(MODELS[model][0] * count for model, count in decision.models.items())
        assert decision.cost == pytest.approx(bill)


def test_a_replay_of_its_own_pool_spends_what_the_fit_expects(matching):
    assert spent(replayed(matching, TRAINING)) == pytest.approx(matching.expected.dollars)


@pytest.mark.parametrize("options", [{"dollars": 0.008}, {"match": "large", "max_error": 0.1}])
def test_nothing_depends_on_the_names_or_the_order_of_models(options, budgeted, matching):
    names = {"small": "z", "medium": "a", "large": "large"}

    def changed(paths):
        return sorted((p | {"model": names[p["model"]]} for p in paths), key=lambda p: p["model"])

    before = budgeted if "dollars" in options else matching
    after = fit(with_paths(TRAINING, changed), **options)
    assert [*after.models] == [names[model] for model in before.models]
    old, new = replayed(before, UNSEEN[:30]), replayed(after, with_paths(UNSEEN[:30], changed))
    assert [(d.answer, d.cost) for d in old] == [(d.answer, d.cost) for d in new]


def test_where_nothing_beats_one_model_it_is_that_model_alone(cli, tmp_path):
    pool = priced(90, {"noise": (0.001, 0.05, 2), "large": (0.01, 0.9, 1)})
    (file := tmp_path / "pool.jsonl").write_text("\n".join(map(json.dumps, pool)))
    for option in (["--dollars", 0.02], ["--match", "large"]):
        result = cli("fit", file, *option, "--out", out := tmp_path / "policy.json")
        assert "nothing to save" in result.err and "$0.01 a question" in result.err
        assert load_policy(out).models == {"large": 1}


def test_a_budget_within_the_sampling_error_of_a_models_price_affords_it():
    def varied(paths):
        return [path | {"cost": path["cost"] * next(lengths)} for path in paths]

    lengths = cycle([0.5, 0.5, 1.5, 1.5])
    pool = with_paths(priced(40, {"small": (0.001, 0.3, 1), "large": (0.01, 0.9, 1)}), varied)
    near, below = fit(pool, dollars=0.0096), fit(pool, dollars=0.009)
    assert near.models == {"large": 1} and "4% more than dollars=" in near.notes[0]
    assert below.expected.dollars <= 0.009 and not below.notes


def test_the_strong_model_shares_a_budget_with_the_model_that_loses_least_for_its_saving():
    models = {"cheap": (0.001, 0.5, 1), "dear": (0.007, 0.6, 1), "large": (0.01, 0.95, 1)}
    policy = fit(priced(100, models), dollars=0.008, paths=1)
    assert {*policy.models} == {"cheap", "large"} and policy.expected.dollars <= 0.008 * 1.0001


def test_a_match_keeps_its_limit_over_all_questions_and_accepts_them_all(matching):
    decisions = replayed(matching, UNSEEN)
    pairs = zip(decisions, UNSEEN, strict=True)
    assert fmean(d.answer != q["paths"][-1]["answer"] for d, q in pairs) <= 0.1
    assert all(d.accepted for d in decisions) and spent(decisions) < 0.6 * 0.03
    assert all(d.path == 3 for d in decisions if "large" in d.models)


def test_a_match_never_reads_gold(matching):
    partly = [q | {"gold": "no number" if i % 2 else None} for i, q in enumerate(TRAINING)]
    assert fit(partly, match="large", max_error=0.1) == matching


def test_with_too_few_questions_a_match_is_that_model_alone_and_says_so():
    for pool in (TRAINING[:1], TRAINING[:40], TRAINING[:20] * 10):
        policy = fit(pool, match="large")
        assert policy.models == {"large": 1} and "too few questions" in policy.notes[-1]
    assert all(decision.accepted for decision in replayed(policy, UNSEEN[:5]))
    assert fit(TRAINING[:9], match="small").models == {"small": 1}


def test_a_question_that_traffic_repeats_counts_for_as_much_as_it_is_asked():
    pool = priced(120, {"small": (0.001, 1, 1), "large": (0.03, 1, 1)})
    pool[0]["paths"][0]["answer"] = "1"
    traffic = [q | {"question": f"Ticket {q['id']}"} for q in pool + [pool[0]] * 30]
    traffic = [q | {"id": number} for number, q in enumerate(traffic)]
    pairs = zip(replayed(fit(traffic, match="large"), traffic), traffic, strict=True)
    assert fmean(d.answer != q["paths"][-1]["answer"] for d, q in pairs) <= 0.05


def test_the_matched_reply_is_kept_even_if_it_gives_no_answer(matching):
    paths = [{"text": "I cannot tell.", "model": model} for model in ["small", "small", "medium"]]
    [decision] = replayed(
        matching, [{"id": 1, "paths": [*paths, {"text": "I do not know.", "model": "large"}]}]
    )
    assert (decision.answer, decision.text, decision.accepted) == (None, "I do not know.", False)


def test_a_missing_model_is_passed_over(budgeted, matching):
    pool = without(UNSEEN[:40], next(iter(budgeted.models)))
    assert accuracy(replayed(budgeted, pool), pool) > 0.7
    decisions = replayed(matching, without(UNSEEN[:40], next(iter(matching.models))))
    assert all(d.accepted and d.chosen.model == "large" for d in decisions)


def test_without_the_matched_model_only_answers_that_did_not_need_it_are_accepted(matching):
    whole, lacking = (
        replayed(matching, UNSEEN[:30]),
        replayed(matching, without(UNSEEN[:30], "large")),
    )
    assert [d.accepted for d in lacking] == ["large" not in d.models for d in whole]
    assert all(d.answer for d in lacking) and any("'large'" in (d.why_not or "") for d in lacking)


def test_a_limit_on_errors_holds_and_does_not_cover_a_missing_model():
    policy = fit(TRAINING, dollars=0.012, max_error=0.1)
    pairs = [(d, q) for d, q in zip(replayed(policy, UNSEEN), UNSEEN, strict=True) if d.accepted]
    assert len(pairs) > 100 and accuracy(*zip(*pairs, strict=True)) >= 0.9
    decisions = replayed(policy, without(UNSEEN[:20], next(iter(policy.models))))
    assert all(d.answer and not d.accepted for d in decisions)


def test_gaps_and_blanks_in_the_pool_do_not_mislead_the_fit():
    rng = np.random.default_rng(0)

    def gappy(paths):
        kept = [p | {"answer": None} if rng.random() < 0.05 else p for p in paths]
        rare = [{"answer": "1", "model": "rare", "cost": 0}] * (rng.random() < 0.2)
        return [path for path in kept if rng.random() > 0.08] + rare

    policy = fit(with_paths(TRAINING, gappy), dollars=0.008)
    decisions = replayed(policy, UNSEEN)
    assert "rare" in policy.notes[0] and "rare" not in policy.models
    assert spent(decisions) <= 0.008 * 1.1 and accuracy(decisions, UNSEEN) > 0.92


def test_a_prompt_is_paid_once_a_request_so_one_models_paths_are_drawn_together():
    shared = {"prompt_cost": 0.01, "request_paths": 6}
    pool = priced(100, {"only": (0.002, 0.6, 6)}, **shared)
    policy = fit(pool, dollars=0.013)
    decisions = replayed(policy, pool)
    assert policy.models == {} and spent(decisions) <= 0.013 * 1.05
    assert fmean(d.calls for d in decisions) > 3 and accuracy(decisions, pool) > 0.85


def test_rounds_and_paths_are_capped():
    policy = fit(TRAINING[:100], dollars=0.02, max_rounds=2)
    assert max(d.rounds for d in replayed(policy, UNSEEN[:30])) <= 2
    policy = fit(TRAINING[:100], match="large", max_error=0.2, paths=3)
    assert max(d.calls for d in replayed(policy, UNSEEN[:30])) <= policy.paths <= 3


def test_free_models_fit_a_budget_of_nothing():
    pool = priced(
        150, {"a": (0, 0.7, 1), "b": (0, 0.7, 1), "c": (0, 0.7, 1), "paid": (0.01, 0.9, 1)}
    )
    policy = fit(pool, dollars=0)
    assert {*policy.models} == {"a", "b", "c"} and spent(replayed(policy, pool)) == 0


@pytest.mark.filterwarnings("error")
def test_a_free_model_shares_a_small_budget_with_a_paid_one():
    pool = priced(100, {"free": (0, 0.6, 2), "paid": (0.01, 0.95, 1)})
    assert fit(pool, dollars=0.00001).expected.dollars <= 0.00001


def test_a_match_is_tested_only_where_its_models_all_answered():
    """Live, `small` always answers, and differs from `large` on a fifth of the questions."""
    pool = priced(300, {"small": (0.001, 0.8, 1), "large": (0.03, 1, 1)})
    gappy = pool[:160] + without(pool[160:], "small")
    policy = fit(gappy, match="large", max_error=0.15)
    decisions = replayed(policy, pool)
    assert accuracy(decisions, pool) >= 0.85
    assert spent(decisions[:160]) == pytest.approx(policy.expected.dollars)


def test_each_model_must_be_used_as_it_was_fitted(tmp_path):
    def made(pool, **changes):
        facts = {name: {"model": f"{name}-1", "temperature": 0.7} for name in MODELS}
        facts["large"] |= {"temperature": 0} | changes
        return [question | {"provenance": {"models": facts}} for question in pool]

    save_policy(fit(made(TRAINING[:40]), match="large"), file := tmp_path / "policy.json")
    assert all(decision.accepted for decision in replayed(file, made(UNSEEN[:3])))
    for change, named in [({"model": "other"}, "'other'"), ({"temperature": 1}, "temperature 0")]:
        [decision] = replayed(file, made(UNSEEN[:1], **change))
        assert not decision.accepted and named in decision.why_not and "'large'" in decision.why_not


def test_a_cascade_is_saved_whole(budgeted, matching, tmp_path):
    for policy in (budgeted, matching):
        save_policy(policy, file := tmp_path / "policy.json")
        assert load_policy(file) == policy and policy.reader_version
    file.write_text(json.dumps(json.loads(file.read_text()) | {"models": {"large": 1}}))
    with pytest.raises(InputError, match="models"):
        load_policy(file)


FEW = TRAINING[:6]


@pytest.mark.parametrize(
    ("pool", "options", "cause"),
    [
        (FEW, {"dollars": 0.0005}, r"cheapest model, 'small', which costs \$0.001"),
        (FEW, {"dollars": -1}, "0 or more"),
        (FEW, {"dollars": float("nan")}, "0 or more"),
        (FEW, {"match": "huge"}, "names no model.*small, medium, large"),
        (FEW, {"match": "large", "dollars": 1}, "only one of dollars= and match="),
        (FEW, {"dollars": 1, "calls": 3}, "only one of dollars= and calls="),
        (FEW, {"match": "large", "method": "soft-vote"}, "method"),
        (FEW, {"match": "large", "max_error": 5}, "between 0 and 1"),
        ([q | {"gold": None} for q in FEW], {"dollars": 1}, "no 'gold'.*match"),
        (priced(6, cost=None), {"dollars": 1}, r"paths\[0\] has no 'cost'"),
        (priced(6, cost=-1), {"match": "large"}, r"paths\[0\] has no 'cost'"),
        (FEW + priced(1, seed=2, model=None), {"dollars": 1}, r"paths\[0\] has no 'model'"),
        (FEW[:2] + without(FEW[2:], "large"), {"match": "large"}, "only 2 of the 6"),
        ([q | {"cut_short_by": "fitted"} for q in FEW], {"match": "large"}, "Record every path"),
    ],
)
def test_what_cannot_be_fitted_is_refused_with_its_cause(pool, options, cause):
    with pytest.raises(InputError, match=cause):
        fit(pool, **options)
