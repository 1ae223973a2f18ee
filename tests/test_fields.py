"""Fields that are voted on one by one, in every command."""

import json
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from answer_calib import (
    InputError,
    calibrate,
    calibrate_file,
    compare,
    fit,
    load_policy,
    save_policy,
)

GOLD = {"a": 0, "b": 0, "c": 0}
EACH_WRONG_ONCE = [json.dumps(GOLD | {name: 1}) for name in "abc"]


def gold_of(number):
    return {name: 10 * at + number // 3**at % 3 for at, name in enumerate("abcd")}


def invoices(count, seed=0, replies=7):
    """Most fields are easy. On a hard one, two wrong values are nearly as likely."""
    rng = np.random.default_rng(seed)

    def reply(gold, chances):
        slips = rng.integers(1, 3, 4) * (rng.random(4) > chances)
        pairs = zip(gold.items(), slips.tolist(), strict=True)
        return json.dumps({name: v - v % 10 + (v % 10 + slip) % 3 for (name, v), slip in pairs})

    return [
        {"id": i, "gold": gold_of(i), "paths": [reply(gold_of(i), chances) for _ in range(replies)]}
        for i, chances in enumerate(rng.choice([0.85, 0.4], (count, 4), p=[0.93, 0.07]))
    ]


def is_right(decision):
    return decision.value == gold_of(decision.id)


def test_the_answer_may_be_one_that_no_path_gave():
    decision = calibrate(EACH_WRONG_ONCE, answers="fields")
    assert (decision.value, decision.accepted, decision.is_probability) == (GOLD, True, False)
    assert decision.fields["a"] == {"value": 0, "confidence": 2 / 3}
    assert (decision.fields["b"].value, decision.fields["b"].confidence) == (0, decision.confidence)
    assert json.loads(decision.message["content"]) == json.loads(decision.answer) == GOLD
    assert json.loads(json.dumps(decision.to_dict()))["fields"] == decision.fields


def test_a_reply_that_gives_the_answer_is_the_message():
    decision = calibrate([*EACH_WRONG_ONCE, own := f"Sure: {json.dumps(GOLD)}"], answers="fields")
    assert (decision.path, decision.message["content"]) == (3, own)


def test_named_fields_are_put_into_the_rest_of_the_closest_reply():
    paths = [json.dumps({"n": n, "x": {"a": a}, "b": b}) for n, a, b in ["p01", "q10", "r00"]]
    decision = calibrate([*paths[:2], '{"x": {"a": "0"}}', '{"b": "0"}'], answers="fields:x.a,b")
    assert decision.value == {"x.a": "0", "b": "0"} and not decision.accepted
    assert json.loads(decision.message["content"]) == {"n": "p", "x": {"a": "0"}, "b": "0"}


@pytest.mark.parametrize(("last", "why"), [("1122", "tied"), ("1123", "not above a half")])
def test_the_whole_is_accepted_only_if_every_field_is(last, why):
    decision = calibrate([f'{{"a": 0, "b": {b}}}' for b in last], answers="fields")
    assert decision.fields["a"].confidence == 1 and not decision.accepted
    assert "'b'" in decision.why_not and why in decision.why_not


def test_leaving_a_field_out_is_a_vote_and_a_blank_counts_against_all():
    decision = calibrate(['{"a": 0, "po": 1}', '{"a": 0}', '{"a": 0}', "No."], answers="fields")
    assert (decision.answer, decision.confidence) == ('{"a": 0}', 0.5)
    assert calibrate(["No.", "[1]"], answers="fields").fields == {}


@pytest.mark.parametrize(("policy", "paths"), [("lead", 5), ("adaptive", 7), ("window:2", 4)])
def test_a_rule_stops_only_when_every_field_is_settled(policy, paths):
    replies = ['{"a": 0, "b": 1}', *['{"a": 0, "b": 0}'] * 9]
    decision = calibrate(replies, answers="fields", policy=policy)
    assert (len(decision.paths), decision.accepted, decision.value["b"]) == (paths, True, 0)
    assert len(calibrate(replies, answers="fields:a", policy=policy).paths) < paths


def test_a_method_weighs_each_field():
    scores = zip(EACH_WRONG_ONCE, [0.9, 0.1, 0.1], strict=True)
    paths = [{"text": text, "score": score} for text, score in scores]
    for method in ("first", "weighted-vote"):
        assert calibrate(paths, answers="fields", method=method).answer == EACH_WRONG_ONCE[0]


def test_learned_gives_the_chance_that_the_whole_is_right():
    method = fit(invoices(120), answers="fields")
    decisions = list(calibrate_file(invoices(150, seed=1), method=method))
    assert all(decision.is_probability and len(decision.fields) == 4 for decision in decisions)
    said, right = np.mean([(d.confidence, is_right(d)) for d in decisions], axis=0)
    assert right > 0.7 and said == pytest.approx(right, abs=0.08)


def test_a_fitted_policy_keeps_its_budget_and_its_limit_on_whole_records(tmp_path):
    save_policy(fit(invoices(180), answers="fields", calls=4, max_error=0.25), tmp_path / "p.json")
    decisions = list(calibrate_file(invoices(80, 1), policy=load_policy(tmp_path / "p.json")))
    accepted = [decision for decision in decisions if decision.accepted]
    assert np.mean([decision.calls for decision in decisions]) < 4.6
    assert len(accepted) > 30 and np.mean([*map(is_right, accepted)]) > 0.75
    assert any(decision.answer not in decision.ballot.answers for decision in decisions)


def test_compare_grades_the_answer_that_was_put_together(tmp_path, undrawn):
    pool = [{"id": i, "gold": GOLD, "paths": EACH_WRONG_ONCE} for i in range(24)]
    accuracy = compare(pool, tmp_path, answers="fields").set_index("method")["accuracy"]
    assert (accuracy["first"], accuracy["self-consistency"], accuracy["learned"]) == (0, 100, 100)
    for command in (fit, lambda *given, **more: compare(*given, tmp_path, **more)):
        with pytest.raises(InputError, match="no reply has the field 'z'"):
            command(pool, answers="fields:a,z")


def test_compare_counts_what_the_rules_would_do(tmp_path, undrawn):
    pool = invoices(6, replies=4)
    compare(pool, tmp_path, answers="fields")
    table = pd.read_csv(tmp_path / "frontier.csv").set_index("name")
    for name in ("lead:2", "window:2", "adaptive:0.8", "vote@3"):
        options = {"answers": "fields", "policy": name.replace("@", ":")}
        decisions = [
            calibrate(q | {"paths": p}, **options) for q in pool for p in permutations(q["paths"])
        ]
        right, calls = np.mean([(is_right(d), d.calls) for d in decisions], axis=0)
        assert table.loc[name, "calls"] == pytest.approx(calls, abs=0.1)
        assert table.loc[name, "accuracy"] == pytest.approx(100 * right, abs=3)


def test_a_reason_does_not_keep_the_fields_from_settling():
    records = [{"a": 0, "b": {"n": 1, "note": f"Line {i}"}, "why": f"See {i}."} for i in range(9)]
    replies = [*map(json.dumps, records)]
    decision = calibrate(replies, answers="fields", policy="lead")
    assert (decision.calls, decision.accepted, [*decision.fields]) == (3, True, ["a", "b"])
    assert decision.value == json.loads(decision.message["content"]) == records[0]
    assert not calibrate(replies, answers="fields:a,why").accepted


def test_a_sentence_that_is_no_reason_is_voted_on():
    replies = [json.dumps({"a": 0, "clause": f"The rent is due on day {i}."}) for i in range(3)]
    assert "'clause'" in calibrate(replies, answers="fields").why_not
