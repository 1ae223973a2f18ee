"""A misread file gives no false figure: what is doubtful is left out, and the report says why."""

import json
import re
from ast import literal_eval
from random import Random

import pandas as pd
import pytest
from conftest import measured

from answer_calib import DEMO_POOL, InputError, calibrate_file, evaluate, fit, load


def own_answers(count, key="answer"):
    return [{key: n, "responses": [f"So {n + 1}.", f"So {n}.", f"So {n}."]} for n in range(count)]


def scored(evidence):
    """Three paths that differ, of which any may be the right one."""
    rng = Random(0)
    return [
        {"gold": gold, "paths": [{"answer": a} | evidence(a == gold, rng) for a in "123"]}
        for gold in "123" * 20
    ]


def test_the_models_own_answer_is_not_reported_as_accuracy(cli, tmp_path, undrawn):
    (tmp_path / "log.jsonl").write_text("".join(json.dumps(r) + "\n" for r in own_answers(19)))
    result = cli("compare", tmp_path / "log.jsonl", "--out", tmp_path)
    assert result.code == 0 and "Which column is gold?" in result.err
    assert "--column gold=answer" in result.err
    assert pd.read_csv(tmp_path / "comparison.csv").accuracy.isna().all()
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.index("Which column is gold?") < page.index("Nothing is recommended")
    assert "gold</b> ← answer" in page and "answer-calib calibrate" not in page
    assert not (tmp_path / "learned.json").exists()


@pytest.mark.parametrize(
    "pick",
    [
        lambda answers, _: answers[3],
        lambda answers, _: max(sorted(answers), key=answers.count),
        lambda answers, rng: rng.choice(answers),
    ],
    ids=["one place", "another tie-break", "an unknown rule"],
)
def test_however_the_model_chose_its_answer(pick):
    rng = Random(0)
    pools = [[rng.randrange(9) for _ in range(6)] for _ in range(60)]
    log = [{"answer": pick(a, rng), "responses": [f"So {n}." for n in a]} for a in pools]
    with pytest.raises(InputError, match=r"Which column is gold.*columns={'gold': 'answer'}"):
        evaluate(log)


def test_true_gold_in_a_column_called_answer_is_believed():
    log = [{"answer": q.gold, "responses": [p.text for p in q.paths]} for q in load(DEMO_POOL)]
    assert evaluate(log).accuracy.notna().all()


def test_naming_the_column_confirms_it():
    comparison = measured(own_answers(19), columns={"gold": "answer"})
    assert comparison.alarms == [] and comparison.advice and comparison.graded
    hard = [{"gold": n, "paths": ["So 1."]} for n in range(10)]
    assert evaluate(hard, columns={"gold": "gold"}).accuracy.tolist() == [10, 10]


@pytest.mark.parametrize(
    ("pool", "alarm"),
    [
        ([{"gold": 1, "paths": ["So 2.", "So 3."]}] * 5, "gold is '1' where a path answers '2'"),
        ([{"gold": n, "paths": ["0"]} for n in range(15)], "gold is '1' where a path answers '0'"),
        ([{"gold": 1, "paths": ["The answer is (B)."]}] * 5, "an option's index"),
        ([{"paths": [{"answer": "0", "correct": False}]}] * 3, "columns={'correct'"),
        (
            [
                {"gold": "B" if n % 8 == 0 else "A", "choices": ["x", "y"], "paths": ["(B)"]}
                for n in range(60)
            ],
            "Hardly any answer matches gold",
        ),
    ],
)
def test_gold_that_never_matches_gives_no_accuracy(pool, alarm):
    comparison = measured(pool)
    assert alarm in comparison.alarms[0] and comparison.advice is None
    assert comparison.tables["comparison"].accuracy.isna().all()
    with pytest.raises(InputError, match="matches gold"):
        evaluate(pool)


@pytest.mark.parametrize(
    ("pool", "alarm"),
    [
        (own_answers(100, key="gold"), "right on all 100"),
        ([{"gold": 1, "paths": ["I cannot tell."]}] * 5, "No path gives an answer"),
    ],
)
def test_nothing_is_recommended_on_an_unbelievable_result(pool, alarm):
    comparison = measured(pool)
    assert alarm in comparison.alarms[0] and comparison.advice is None


@pytest.mark.parametrize(
    "evidence",
    [
        lambda right, _: {"score": int(right)},
        lambda right, _: {"verified": 3 * right, "checks": 3},
        lambda right, rng: {"score": 1 if right else rng.random() / 2},
        lambda right, _: {"signals": {"judge": 1 - right}},
        lambda right, _: {"signals": {"judge": [0.5, 20 * right - 10]}},
    ],
)
def test_no_method_is_built_on_grades(evidence, caplog):
    table = evaluate(pool := scored(evidence))
    assert [*table.method] == ["first", "self-consistency", "learned"] and table.accuracy.max() < 60
    assert "are the grades against gold" in caplog.text
    with pytest.raises(InputError, match="is the grade against gold"):
        next(calibrate_file(pool, method="learned"))


def test_a_report_says_first_that_it_left_grades_out(shared, report):
    made = report(shared / "cases" / "files" / "grades_as_scores.jsonl")
    assert [*made.comparison.method] == ["first", "self-consistency", "learned"]
    assert made.text.index("so no method uses") < made.text.index("Recommendation")


@pytest.mark.parametrize("fields", [lambda n: {"score": n}, lambda n: {"verified": n, "checks": 1}])
def test_a_flawless_verifier_is_used_once_it_is_named(fields, caplog):
    pool, method = scored(lambda right, _: fields(int(right)))[:12], "self-verification"
    assert method not in {*evaluate(pool).method}
    hint = literal_eval(re.search(r"never saw the gold, pass columns=(\{.*?\})", caplog.text)[1])
    assert evaluate(pool, columns=hint).set_index("method").accuracy[method] == 100
    assert "used because they were named" in caplog.text


def split_votes(count):
    rng = Random(0)
    return [[str(rng.randrange(4)) for _ in range(7)] for _ in range(count)]


def test_gold_that_is_the_vote_is_refused_whatever_its_column_is_called():
    pool = [{"gold": max(a, key=a.count), "paths": a} for a in split_votes(100)]
    with pytest.raises(InputError, match=r"Which column is gold.*columns={'gold': 'gold'}"):
        fit(pool)
    assert fit(pool, columns={"gold": "gold"}).is_probability


def test_nothing_is_recommended_on_paths_that_were_sorted_best_first():
    pool = [{"gold": 0, "paths": sorted(a[:5])} for a in split_votes(40)]
    comparison = measured(pool)
    assert "sorted by quality" in comparison.alarms[0] and comparison.advice is None


@pytest.mark.parametrize(
    ("name", "alarm"),
    [("own_answer_as_gold", "Which column is gold"), ("gold_is_an_index", "an option's index")],
)
def test_the_known_bad_files(shared, name, alarm):
    with pytest.raises(InputError, match=alarm):
        evaluate(shared / "cases" / "files" / f"{name}.jsonl")


@pytest.mark.parametrize(
    "verdict",
    [
        lambda right, rng: {"verified": rng.randint(right, 2 + right), "checks": 3},
        lambda right, rng: {"score": (right + 2 * rng.random()) / 3},
    ],
    ids=["checks", "score"],
)
def test_honest_verdicts_are_used(verdict):
    assert "unified" in {*evaluate(scored(verdict)).method}
