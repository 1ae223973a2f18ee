"""Signals and models: reading them, choosing by them, and what a report says of them."""

import json
import random
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reading import read
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from answer_calib import (
    DEMO_POOL,
    Draw,
    InputError,
    calibrate,
    calibrate_file,
    choose,
    evaluate,
    fit,
    load,
    load_calibrator,
    save_calibrator,
    write_pool,
)

CASES = Path(__file__).parent / "fixtures" / "cases"
METHODS = ["best-of-n", "soft-vote", "filtered-vote"]


def paths_of(answers, values):
    return [{"answer": a, "signals": {"s": v}} for a, v in zip(answers, values, strict=True)]


def pool(count, *, worth=2.0, scale=1.0, seed=0):
    """Five paths a question, whose signal `s` is `worth` deviations higher when they are right."""
    rng, records = random.Random(seed), []
    for _ in range(count):
        options, level = rng.sample("1234", 4), rng.gauss(0, 3)
        answers = rng.choices(options, [4, 3, 2, 1], k=5)
        values = [scale * rng.gauss(level + worth * (a == options[0]), 1) for a in answers]
        records.append({"gold": options[0], "paths": paths_of(answers, values)})
    return records


def accuracy(decisions, records):
    pairs = zip(decisions, records, strict=True)
    return sum(d.answer == record["gold"] for d, record in pairs) / len(records)


# The methods


@pytest.fixture
def aggregate():
    """scorio needs a newer SciPy than the lowest that this package takes."""
    return pytest.importorskip("scorio.aggregate", exc_type=ImportError)


def test_the_methods_agree_with_scorio(aggregate):
    rng = random.Random(0)
    for _ in range(300):
        answers = ["1", *rng.choices(["1", "2", "3", None], k=rng.randint(0, 11))]
        values = [rng.uniform(0.1, 9) for _ in answers]
        t, shifted = rng.choice([0.05, 1, 30]), [value - 20 for value in values]
        given = {"answers": answers, "scores": values, "return_index": True}
        for options, expected in [
            ({"method": "best-of-n"}, aggregate.best_of_n(**given)),
            ({"temperature": t}, aggregate.softmax_weighted_vote(**given, temperature=t)),
            ({"method": "filtered-vote"}, aggregate.filtered_vote(**given, keep=0.5)),
        ]:
            decision = calibrate(paths_of(answers, values), **options)
            assert (decision.answer, decision.path) == expected
        plain = calibrate(paths_of(answers, shifted), method="filtered-vote")
        if plain.confidence > 0.5:  # no tie, which scorio settles by order and this by the signal
            assert plain.answer == aggregate.filtered_vote(
                answers, shifted, keep=0.5, weighted=False
            )


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("last", "last"), ("min", "min"), ("mean", "mean"), ("product", "prod")],
)
def test_reductions_agree_with_scorio(aggregate, ours, theirs):
    steps = [0.9, 0.2, 0.5]
    expected = aggregate.prm_aggregate(steps, method=theirs)
    for rival, winner in [(expected - 1e-6, "1"), (expected + 1e-6, "2")]:
        paths = paths_of("12", [steps, [rival]])
        assert calibrate(paths, method="best-of-n", signal=f"s:{ours}").answer == winner


@pytest.mark.parametrize("method", METHODS)
def test_a_missing_signal_is_not_zero(method):
    paths = paths_of("1223", [None, -1, -1.5, -9])
    assert calibrate(paths, method=method).answer == "2"


@pytest.mark.parametrize("method", METHODS)
def test_extreme_values_still_decide(method):
    paths = paths_of("123", [[1e308, 1e308, 1e308, 1e308, 0], [-1e308], [1e308, 1e308]])
    assert calibrate(paths, method=method, signal="s:product").answer == "3"


@pytest.mark.parametrize("method", METHODS)
def test_questions_without_the_signal_are_voted_on_and_counted(method, caplog):
    records = [{"paths": ["1", "2", "2"]}, {"paths": []}, {"paths": paths_of("12", [0, 5])}]
    assert [d.answer for d in calibrate_file(records, method=method, signal="s")] == [
        "2",
        None,
        "2",
    ]
    assert "on 1 of the questions, no path has s" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "best-of-n"}, "say which signal.*the paths have a, b"),
        ({"signal": "c"}, "needs c, which no path has; the signals here are a, b"),
        ({"signal": "a:worst"}, "needs a:worst, which no path has"),
        ({"signal": "correct"}, "needs correct, which no path has"),
        ({"signal": ["a"]}, "the name of one signal"),
        ({"signal": "a", "method": "first"}, "is a setting of best-of-n"),
        ({"signal": "a", "alpha": 0.5}, "is a setting of best-of-n"),
        ({"signal": "a", "temperature": 0}, "above 0"),
        ({"method": "best-of-n", "temperature": 1}, "soft-vote method only"),
    ],
)
def test_misuse_is_explained(options, message):
    paths = [{"answer": "1", "signals": {"a": 1, "b": 2}, "correct": True}]
    with pytest.raises(InputError, match=message):
        calibrate(paths, **options)
    with pytest.raises(InputError, match=message):
        next(calibrate_file([{"paths": paths}], **options))


@pytest.mark.parametrize("answers", ["1112222", "2222111"])
def test_the_filtered_vote_keeps_every_path_tied_at_the_cutoff(answers):
    assert calibrate(paths_of(answers + "3", [1] * 7 + [0]), method="filtered-vote").answer == "2"


@pytest.mark.parametrize("value", ["0.9", np.inf, [0.5, "high"], {"a": 1}])
def test_a_malformed_signal_is_pointed_out(value, caplog):
    paths = paths_of("122", [value, 0.5, None])
    assert calibrate(paths, method="best-of-n").answer == "2"
    assert "the signal 's' is not a finite number" in caplog.text
    assert "an answer has no path with s" in caplog.text
    (note,) = read([{"paths": paths}] * 2).notes
    assert "the signal 's' is not a finite number" in note


@pytest.mark.parametrize("method", [*METHODS, "learned"])
@pytest.mark.parametrize("lowest", [-np.inf, [-0.1, -np.inf]])
def test_minus_infinity_loses_to_any_number(method, lowest, caplog):
    method = fit(pool(100)) if method == "learned" else method
    assert calibrate(paths_of("112", [lowest, lowest, -5]), method=method).answer == "2"
    assert "the signal 's' is -inf" in caplog.text


@pytest.mark.parametrize(
    ("name", "answer"),
    [("logprobs", "5"), ("token_log_probs", "5"), ("cumulative_logprob", "4"), ("steps", "4")],
)
def test_log_probabilities_are_reduced_by_their_mean(name, answer):
    table = pd.DataFrame({"id": 1, "text": ["4", "5"], name: [[-3, -0.01], [-0.1, -0.2]]})
    assert next(calibrate_file(table, method="best-of-n", signal=name)).answer == answer


def test_a_product_of_negative_steps_is_refused_and_not_offered():
    paths = paths_of("12", [[-3, -3], [-0.1, -0.1]])
    with pytest.raises(InputError, match=r"multiplies negative steps.*s:mean"):
        calibrate(paths, signal="s:product")
    methods = {*evaluate([{"gold": "2", "paths": paths}]).method}
    assert "best-of-n(s:mean)" in methods and "best-of-n(s:product)" not in methods


def test_the_temperature_is_fitted_when_there_is_gold():
    records = pool(200, scale=0.001)
    fixed = accuracy(calibrate_file(records, signal="s", temperature=1), records)
    assert accuracy(calibrate_file(records, signal="s"), records) > fixed + 0.1
    assert fit(records, method="soft-vote").temperature < 0.01
    bare = [{"paths": record["paths"]} for record in records]
    assert accuracy(calibrate_file(bare, signal="s"), records) == fixed


def test_raw_rewards_give_best_of_n(cli):
    for flags in ([], ["--signal", "score"]):
        result = cli("calibrate", CASES / "raw_rewards.jsonl", "--method", "best-of-n", *flags)
        assert (json.loads(result.out)["answer"], result.err) == ("5", "")


def test_a_replay_shows_the_signals_and_models_of_drawn_paths():
    class Peek:
        def step(self, ballot):
            seen[:] = [(path.model, path.signals) for path in ballot.paths]
            return choose(ballot, [1]) if ballot.paths else Draw(1)

    seen, paths = [], [{"answer": a, "model": a, "signals": {a: 1}} for a in "ab"]
    calibrate(paths, policy=Peek())
    assert seen == [("a", {"a": 1})]


# Comparing


def test_each_method_has_a_row_for_each_signal():
    table = evaluate(pool(60)).set_index("method")
    assert [*table.index] == ["first", "self-consistency", *(f"{m}(s)" for m in METHODS), "learned"]
    assert table.gain["best-of-n(s)"] > 10


def test_the_worth_of_a_signal_is_its_ranking_within_a_question(report):
    records = pool(300, worth=1)
    (row,) = report(records).signals.itertuples()
    aucs = [
        roc_auc_score(right, [path["signals"]["s"] for path in record["paths"]])
        for record in records
        if len(set(right := [path["answer"] == record["gold"] for path in record["paths"]])) > 1
    ]
    assert (row.auc, row.questions) == (pytest.approx(100 * np.mean(aucs), abs=0.01), len(aucs))
    assert row.low < 100 * norm.cdf(2**-0.5) < row.high < row.low + 8


def test_a_signal_with_nothing_to_rank_has_no_worth(report):
    (row,) = report([{"gold": "1", "paths": paths_of("11", [1, 2])}]).signals.itertuples()
    assert row.questions == 0 and np.isnan([row.auc, row.low, row.high]).all()


def test_a_pool_without_signals_gains_no_row_or_table(report):
    made = report([{"gold": "1", "paths": [{"answer": "1", "model": "m"}, "2"]}])
    assert [*made.comparison.method] == ["first", "self-consistency"]
    assert not {"signals", "models"} & vars(made).keys()


def calibrate_command(made):
    return next(each for each in made.commands if each.startswith("answer-calib calibrate"))


def test_the_command_for_a_method_on_a_signal_can_be_pasted(cli, report, tmp_path):
    records = [{"gold": "1", "paths": paths_of("221", [0, 0.5, 2])}] * 19
    write_pool(load(records), file := tmp_path / "pool.jsonl")
    lines = cli(*shlex.split(calibrate_command(report(file)))[1:]).out.splitlines()
    assert [json.loads(line)["answer"] for line in lines] == ["1"] * 19


def test_a_recommended_soft_vote_comes_with_its_temperature(report):
    narrow, wide = paths_of("112", [0, 0, 0.001]), paths_of("221", [0, 0, 0.1])
    records = [{"gold": "1", "paths": paths} for paths in [narrow, wide, wide[:2]] * 8]
    temperature = fit(records, method="soft-vote").temperature
    expected = f"--method soft-vote --signal s --temperature {temperature}"
    assert calibrate_command(report(records)).endswith(expected)


def test_roscoe_differences_are_paired(report, monkeypatch):
    def scores(questions, **_):  # questions differ widely, and the first path is always 0.01 better
        values = [q.id / 10 + (q.paths[0].text == "2") / 100 for q in questions]
        return pd.DataFrame({"id": 0, "path": 0, "perplexity": values})

    monkeypatch.setattr("answer_calib.commands.score.score", scores)
    records = [{"id": n, "gold": "1", "paths": ["2", "1", "1"]} for n in range(8)]
    table = report(records, metrics="perplexity").comparison.set_index("method")
    gains = table.filter(like="perplexity_gain")
    assert gains.loc["first"].tolist() == pytest.approx([1, 1, 1])
    assert gains.loc["self-consistency"].isna().all()


def test_the_report_shows_signals_and_models_as_text(report):
    records = pool(19)
    for record in records:
        for model, path in zip(["<i>", "b", "b", "c", "c"], record["paths"], strict=True):
            path |= {"model": model, "signals": {"<u>$": path["signals"]["s"]}}
    made = report(records)
    assert "What each signal is worth" in made.text
    assert "by &lt;i&gt;" in made.html and "<u>$" not in made.html
    assert {*made.models.model} == {"<i>", "b", "c"} and [*made.signals.signal] == ["<u>$"]


# Learning


def panel(count, seed=0):
    """An expert, and two novices who share their mistakes."""
    rng, records = random.Random(seed), []
    for _ in range(count):
        gold, slip = rng.sample("1234", 2)
        skills = {"novice": 0.5, "novice 2": 0.5, "expert": 0.95}
        paths = [
            {"answer": gold if rng.random() < p else slip, "model": m} for m, p in skills.items()
        ]
        records.append({"gold": gold, "paths": paths})
    return records


@pytest.mark.parametrize("scale", [1e-12, 1, -1, 1e60])
def test_learned_uses_a_signal_on_any_scale_and_survives_saving(scale, tmp_path):
    fitted, unseen = fit(pool(80, scale=scale)), pool(200, scale=scale, seed=1)
    save_calibrator(fitted, tmp_path / "learned.json")
    assert load_calibrator(tmp_path / "learned.json") == fitted
    voted = accuracy(calibrate_file(unseen), unseen)
    assert accuracy(calibrate_file(unseen, method=fitted), unseen) > voted + 0.2


def test_learned_gives_noise_no_weight():
    fitted = fit(pool(200, worth=0))
    high, low = (calibrate(paths_of("12", values), method=fitted) for values in ([0, 3], [3, 0]))
    assert high.D == low.D


def test_learned_takes_a_missing_signal_as_average():
    fitted = fit(pool(100))
    for level in (-5, 5):
        paths = paths_of("11223", [None, None, level - 1, level - 1, level + 2])
        assert calibrate(paths, method=fitted).D[0] > calibrate(paths, method=fitted).D[2]


@pytest.mark.parametrize("method", ["learned", "soft-vote"])
def test_a_fitted_calibrator_decides_without_its_signals(method, caplog):
    fitted = fit(pool(60), method=method)
    assert calibrate(["4", "3", "3"], method=fitted).answer == "3"
    gap = "no path has s," if method == "learned" else "no path has a signal,"
    assert gap in caplog.text.lower()
    caplog.clear()
    bare = [{"paths": ["4", "3", "3"]}, {"paths": ["5", "5"]}]
    assert [d.answer for d in calibrate_file(bare, method=fitted)] == ["3", "5"]
    (message,) = caplog.messages
    assert message.startswith("on 2 of the questions, ") and gap in message.lower()


def test_a_calibrator_fitted_on_the_demo_decides_plain_paths():
    paths = ["The answer is 3."] * 2 + ["The answer is 4."]
    assert calibrate(paths, method=fit(DEMO_POOL)).answer == "3"


def test_a_signal_without_weight_is_not_missed(caplog):
    assert calibrate(["4", "3", "3"], method=fit(pool(200, worth=0))).answer == "3"
    assert not caplog.messages


@pytest.mark.parametrize(("times", "plus"), [(1, 0), (100, 0), (1, 20), (1, -20)])
def test_learned_warns_of_a_signal_on_another_scale(times, plus, caplog):
    fitted, unseen = fit(pool(80)), pool(50, seed=1, scale=times)
    for path in (path for record in unseen for path in record["paths"]):
        path["signals"]["s"] += plus
    calibrate(unseen[0], method=fitted)
    list(calibrate_file(unseen, method=fitted))
    assert caplog.text.count("s lies far outside the scale") == 2 * ((times, plus) != (1, 0))


def test_comparing_says_what_a_pool_lacks(caplog):
    fitted, bare = fit(pool(40)), [{"gold": "1", "paths": ["1", "2"]}]
    assert "mine" not in {*evaluate(bare, {"mine": fitted}).method}
    assert "mine is left out: it needs signals and models like those" in caplog.text


def test_learned_follows_the_better_model_and_votes_among_strangers(caplog):
    fitted, unseen = fit(panel(150)), panel(200, seed=1)
    assert accuracy(calibrate_file(unseen, method=fitted), unseen) > 0.9
    strangers = [{"answer": answer, "model": "new"} for answer in "122"]
    assert calibrate(strangers, method=fitted).answer == "2"
    assert "No path's 'model' is one that the fit knows" in caplog.text


def test_learned_keeps_the_vote_when_it_cannot_beat_it():
    records = [  # ties go to the first path, which is the expert's, though nothing says so
        {
            "gold": r["gold"],
            "paths": [
                {"answer": p["answer"], "tokens": 1 + i * n % 7}
                for i, p in enumerate(r["paths"][:0:-1], 1)
            ],
        }
        for n, r in enumerate(panel(200))
    ]
    assert evaluate(records).set_index("method").gain["learned"] == 0


@pytest.mark.parametrize(
    ("pool", "least"), [("math_eight_models", 86.5), ("gpqa_weak_verifier", 100 * (32 - 2) / 64)]
)
def test_learned_on_public_pools(shared, pool, least):
    table = evaluate(shared / "pools" / f"{pool}.jsonl.gz").set_index("method")
    assert table.accuracy["learned"] >= least
