"""Named and fitted policies, as `calibrate` and `fit` offer them."""

import json
import re
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest

from answer_calib import (
    Draw,
    InputError,
    Lead,
    calibrate,
    calibrate_file,
    compare,
    fit,
    load,
    load_calibrator,
    load_policy,
    run,
    save_calibrator,
    save_policy,
    write_pool,
)
from answer_calib.analysis.simulation import simulate_pool
from answer_calib.answers import standard
from answer_calib.core.policies import Adaptive, Vote, Window, policy_named

NAMED = ["vote:3", "adaptive:0.8", "window:2", "lead:1", "lead:2", "lead", "lazy", "full"]


def written(questions, seed=0, **about):
    """Simulated questions whose paths are text."""
    records = [
        question.model_dump(exclude_none=True) for question in simulate_pool(questions, seed=seed)
    ]
    for record in records:
        for number, path in enumerate(record["paths"]):
            answer = path.pop("answer", None)
            said = f"The answer is {answer}." if answer else "I cannot tell."
            path["text"] = f"{record['question']}, try {number}. {said}"
    return [record | about for record in records]


def lines(result):
    assert result.code == 0, result.err
    return [json.loads(line) for line in result.out.splitlines()]


def saved(records, file):
    write_pool(load(records), file)
    return file


@pytest.fixture(scope="module")
def fitted():
    return fit(
        written(250, provenance={"model": "m", "prompt_digest": "abc"}), calls=4, max_error=0.2
    )


@pytest.fixture(scope="module")
def checking():
    return fit(written(100), price=0.0005)


@pytest.fixture
def policy_file(fitted, tmp_path):
    save_policy(fitted, tmp_path / "policy.json")
    return tmp_path / "policy.json"


@pytest.mark.parametrize(
    ("name", "policy"),
    [
        ("lead:2", Lead(10, lead=2)),
        ("adaptive:0.9", Adaptive(10, 0.9)),
        ("window:3", Window(10, 3)),
        ("vote:20", Vote(20)),
    ],
)
def test_a_name_carries_its_setting(name, policy):
    assert policy_named(name) == policy


@pytest.mark.parametrize(
    ("name", "message"),
    [
        *(
            (name, "whole number")
            for name in ("lead:0", "lead:", "lead:1.5", "vote:-1", "window:x")
        ),
        *((f"adaptive:{level}", "above 0.5 and below 1") for level in (0.5, 1, 95, "nan")),
        ("lazy:2", "takes no setting"),
        ("leed:2", "no policy or file 'leed:2'.*lead:2"),
        ("missing.json", "no policy or file"),
    ],
)
def test_a_bad_name_is_refused_at_once(name, message):
    with pytest.raises(InputError, match=message):
        calibrate_file("unread.jsonl", policy=name)


def test_the_lines_of_a_replay(cli, tmp_path):
    checked = [{"answer": a, "verified": m, "checks": 3} for a, m in ["10", "23", "10"]]
    counted = [{"answer": "7", "tokens": 5}] * 4
    records = [{"paths": paths} for paths in (counted, checked, ["I cannot tell."], [])]
    result = cli("calibrate", saved(records, tmp_path / "pool.jsonl"), "--policy", "lead:2")
    rows = lines(result)
    shown = [
        [row[key] for key in ("answer", "paths", "calls", "rounds", "accepted")] for row in rows
    ]
    assert shown == [
        ["7", 2, 2, 1, True],
        ["2", 3, 9, 4, True],
        [None, 1, 1, 1, False],
        [None, 0, 0, 0, False],
    ]
    assert (rows[0]["tokens"], "tokens" in rows[1], result.err) == (10, False, "")


def test_a_named_policy_may_draw_the_whole_pool_unless_limited():
    pool = [{"paths": ["1", "2"] * 12}]
    spent = [next(calibrate_file(pool, policy="lead", paths=most)).calls for most in (None, 10)]
    assert spent == [24, 10]


@pytest.mark.parametrize("name", ["lead", "lazy", "full"])
def test_a_missing_verdict_is_done_without(name, caplog):
    decision = calibrate(["1", "2", "2", "1", "2"], policy=name)
    assert (decision.answer, decision.calls, decision.accepted) == ("2", 5, True)
    assert ("wanted a verdict" in caplog.text) == (name != "lead")


class Greedy:
    def step(self, ballot):
        return Draw(2)


@pytest.mark.parametrize("policy", ["vote:9", Lead(9), Window(9), Adaptive(9), Greedy(), None])
@pytest.mark.parametrize("paths", [["1", "2", "2"], []])
def test_a_short_pool_still_gets_a_decision(policy, paths, caplog):
    decision = calibrate(paths, policy=policy or fit(written(30), paths=9))
    assert (decision.answer, decision.calls) == ("2" if paths else None, len(paths))
    assert "wanted more paths" in caplog.text
    if isinstance(policy, Greedy):
        assert decision.interrupted and not decision.accepted


def test_a_pool_that_another_policy_stopped_is_noticed(caplog):
    record = {"paths": ["1", "1"], "cut_short_by": "lead:2"}
    assert calibrate(record, policy="lead:2").calls == 2 and not caplog.text
    assert calibrate(record, policy="lead:3").calls == 2 and "wanted more paths" in caplog.text


HOSTILE = [
    '{"label": "spam", "n": 3}',
    "The answer is 100%.",
    "So it is 200%, or 300 percent.",
    "The answer is 0.01.",
    "Answer: A, C",
    r"\boxed{\frac{4}{2}}",
    r"\boxed{x = 1}",
    "The answer is 1.00.",
    "The answer is Paris.",
    "",
]


def tampered(record, decision, rng):
    """`record` with other gold and grades, and other paths and verdicts where none was bought."""

    def verdict():
        return {"verified": rng.randint(0, 5), "checks": 5, "check_tokens": rng.randint(0, 99)}

    paths, text = [], rng.choice(HOSTILE)
    for number, path in enumerate(record["paths"]):
        if number >= len(decision.paths):
            path = {"text": text, "tokens": 1, "signals": {"reward": 9}, "model": "z"} | verdict()
        elif (
            decision.m[number] is None
            or decision.ballot.first[decision.ballot.answers[number]] < number
        ):
            path = path | verdict()
        paths.append(path | {"correct": rng.random() < 0.5})
    return record | {"paths": paths, "gold": rng.choice([*"1234", None]), "reference": text}


@pytest.mark.parametrize("name", [*NAMED, "fitted", "fitted to check"])
def test_nothing_that_was_not_bought_changes_a_decision(name, fitted, checking):
    policy, rng = {"fitted": fitted, "fitted to check": checking}.get(name, name), Random(0)
    records = written(40, seed=1)
    for record in records[::2]:  # answers whose reading depends on the other paths
        for path in record["paths"]:
            path["text"] = path["text"].removesuffix(".") + "%."
    before = list(calibrate_file(records, policy=policy))
    changed = [tampered(r, decision, rng) for r, decision in zip(records, before, strict=True)]
    assert list(calibrate_file(changed, policy=policy)) == before
    for record, decision in zip(changed[:6], before, strict=False):
        assert (
            calibrate(record | {"id": decision.id}, policy=policy).to_dict() == decision.to_dict()
        )
    if name in ("lazy", "fitted to check"):
        assert any(decision.calls > len(decision.paths) for decision in before)


@pytest.mark.parametrize("name", ["lead:2", "adaptive:0.9", "window:2", "fitted"])
def test_a_replay_buys_what_a_live_run_buys(name, fitted, tmp_path):
    replies = {
        f"Q{n}?": Random(n).choices(["It is 25%.", "So 0.25.", *HOSTILE[:5]], k=10)
        for n in range(12)
    }

    class Scripted:
        name = "scripted"

        def generate(self, request):
            question = next(q for q in replies if q in request.messages[-1]["content"])
            return replies[question][request.sample or 0]

    def recorded(policy, file):
        options = {"model": Scripted(), "verifier": lambda question, path: "25" in path.text}
        return run([*replies], out=tmp_path / file, policy=policy, **options).questions

    policy = fitted if name == "fitted" else name
    replayed = calibrate_file(recorded("full", "whole.jsonl"), policy=policy)
    live = recorded(policy, "live.jsonl")
    assert [len(decision.paths) for decision in replayed] == [len(q.paths) for q in live]


@pytest.mark.parametrize("name", ["lead:2", "fitted"])
def test_each_path_is_read_once(name, checking):
    reads, policy = Counter(), checking if name == "fitted" else name

    def own(text):
        reads[text] += 1
        return text[-2]

    paths = [f"Try {n}. The answer is {n % 5}." for n in range(10)]
    decision = calibrate(paths, policy=policy, answers=own)
    assert decision.rounds > 1 and reads == Counter(paths[: len(decision.paths)])


def test_a_replay_streams():
    def endless():
        while True:
            yield {"paths": ["1", "1"]}

    assert next(calibrate_file(endless(), policy="lead:1")).calls == 1


def test_a_saved_policy_needs_only_numpy(policy_file, tmp_path):
    arguments = [
        "calibrate",
        str(saved(written(5), tmp_path / "pool.jsonl")),
        "--policy",
        str(policy_file),
    ]
    script = (
        f"import sys; from answer_calib.cli.main import main; assert main({arguments}) == 0\n"
        "assert not {'sklearn', 'scipy', 'pandas'} & set(sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).count(b'"accepted"') == 5


def test_fit_and_replay_on_the_command_line(cli, fitted, tmp_path):
    made = {"model": "m", "prompt_digest": "abc"}
    pool, out = saved(written(250, provenance=made), tmp_path / "pool.jsonl"), tmp_path / "p.json"
    result = cli("fit", pool, "--calls", 4, "--max-error", 0.2, "--out", out)
    assert (result.code, result.out) == (0, "")
    assert all(words in result.err for words in ("4.0 calls", "tokens", "rounds", "at most 20%"))
    assert load_policy(out) == fitted and fitted.made_with == {"model": "m", "prompt": "abc"}
    result = cli("calibrate", pool, "--policy", out)
    assert lines(result) == [d.to_dict() for d in calibrate_file(pool, policy=fitted)]
    assert {row["accepted"] for row in lines(result)} == {True, False} and not result.err


def test_a_policy_file_and_a_calibrator_are_told_apart(cli, policy_file, tmp_path):
    pool, learned = saved(written(30), tmp_path / "pool.jsonl"), tmp_path / "learned.json"
    assert cli("fit", pool, "--out", learned).code == 0
    before = policy_file.read_bytes()
    for flags, message in [
        (["--calibrator", policy_file], "--policy"),
        (["--policy", learned], "a calibrator, not a policy"),
        (["--policy", policy_file, "--out", policy_file], "overwrite the input"),
        (["--policy", "lead", "--calibrator", learned], "--policy or --calibrator"),
        (["--policy", "lead", "--method", "first"], "does not go with --method"),
        (["--policy", policy_file, "--alpha", 0.5], "--alpha is a setting of"),
        (["--paths", 3], "give --policy"),
        (["--policy", "lead", "--paths", 0], "--paths must be"),
    ]:
        result = cli("calibrate", pool, *flags)
        assert (result.code, result.out) == (2, "") and message in result.err
    assert policy_file.read_bytes() == before
    with pytest.raises(InputError, match="policy="):
        calibrate(["1"], method=load_policy(policy_file))
    with pytest.raises(InputError, match="method="):
        calibrate(["1"], policy=load_calibrator(learned))


def test_a_fitted_policy_warns_once_of_each_difference(fitted, caplog):
    records = written(3, provenance={"model": "other", "prompt_digest": "xyz"})
    list(calibrate_file(records, policy=fitted, answers="text", paths=5))
    for words in (
        "model 'm', not 'other'",
        "another prompt",
        "answers='auto', not 'text'",
        "paths=5",
    ):
        assert caplog.text.count(words) == 1


def test_a_fitted_policy_keeps_its_kind_of_answer_and_misses_its_signal(caplog):
    rng, records = Random(0), []
    for number in range(120):
        rights = [rng.random() < 0.5 for _ in range(4)]
        paths = [
            {
                "text": json.dumps({"label": "ab"[right]}),
                "signals": {"reward": rng.gauss(3 * right, 1)},
            }
            for right in rights
        ]
        records.append({"id": number, "gold": "b", "paths": paths})
    policy = fit(records, calls=2, answers="json:label")
    caplog.clear()
    assert calibrate(records[0], policy=policy).answer in "ab" and not caplog.text
    assert calibrate(['{"label": "b", "why": 1}'] * 4, policy=policy).answer == "b"
    assert "No path has reward" in caplog.text


def test_without_gold_a_policy_matches_the_vote():
    records = written(80, gold=None)
    pairs = zip(
        calibrate_file(records, policy=fit(records, calls=4)),
        calibrate_file(records, policy="vote"),
        strict=True,
    )
    agreed = [ours.answer == vote.answer and not ours.is_probability for ours, vote in pairs]
    assert sum(agreed) >= 70
    with pytest.raises(InputError, match=r"no 'gold' answer.*no max_error="):
        fit(records, calls=4, max_error=0.1)


def test_a_partly_labelled_pool_is_fitted_on_its_labelled_part(caplog):
    labelled = written(40)
    assert fit(labelled + written(9, seed=1, gold=None), calls=3) == fit(labelled, calls=3)
    assert "no gold: 9 of 49" in caplog.text


@pytest.fixture(scope="module")
def stopped():
    records = written(60)
    decisions = zip(calibrate_file(records, policy="lead"), records, strict=True)
    return [decision.to_question(record["gold"]) for decision, record in decisions]


@pytest.mark.parametrize("recorded", [True, False])
def test_no_policy_is_fitted_on_a_pool_that_stopped_early(stopped, recorded):
    pool = stopped if recorded else [q.model_copy(update={"cut_short_by": None}) for q in stopped]
    with pytest.raises(InputError, match=r"decided how many paths.*policy='vote'") as refusal:
        fit(pool, calls=3)
    most = int(str(refusal.value).rpartition("paths=")[2])
    assert most == min(len(question.paths) for question in pool)
    assert fit(pool, calls=2, paths=most).paths == most


def counted_from_1(right):
    """Questions whose right options are these letters, of four."""
    record = {"choices": ["ant", "bee", "cat", "dog"]}
    return [
        record | {"question": f"Q{n}", "gold": "ABCD".index(said) + 1, "paths": [f"({said})"] * 3}
        for n, said in enumerate(right * 10)
    ]


DOUBTFUL = {
    "Which column is gold": [
        {"question": f"Q{n}", "answer": n, "responses": [f"So {n}.", f"So {n + n % 2}."]}
        for n in range(30)
    ],
    "No path ever matches": [{"gold": -1, "paths": [f"So {n}."] * 2} for n in range(30)],
    "count from 0 or from 1": counted_from_1("ABC"),
    "none of the 'choices'": counted_from_1("ABCD"),
}


@pytest.mark.parametrize("flags", [[], ["--calls", 2]])
@pytest.mark.parametrize("doubt", [*DOUBTFUL, "own_answer_as_gold", "gold_is_an_index"])
def test_doubtful_gold_is_refused_and_nothing_is_saved(cli, tmp_path, doubt, flags):
    file = Path(__file__).parent / "fixtures" / "cases" / f"{doubt}.jsonl"
    if doubt in DOUBTFUL:
        (file := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, DOUBTFUL[doubt])))
    result = cli("fit", file, *flags, "--out", tmp_path / "fit.json")
    assert result.code == 2 and not (tmp_path / "fit.json").exists()
    assert re.search(
        f"error: .*({doubt if doubt in DOUBTFUL else 'is gold|matches gold'})", result.err
    )


def test_gold_that_is_named_is_believed():
    assert fit(DOUBTFUL["Which column is gold"], columns={"gold": "answer"}, calls=2).paths == 2


def test_copies_recorded_at_temperature_0_are_not_accepted():
    decision = calibrate({"paths": ["So 7."] * 5, "provenance": {"temperature": 0}})
    assert decision.answer == "7" and "copies" in decision.why_not


def test_compare_saves_the_calibrator_that_fit_would(stopped, tmp_path):
    compare(stopped, tmp_path)
    assert load_calibrator(tmp_path / "learned.json").cut_short_by == fit(stopped).cut_short_by


def test_learned_warns_of_a_cut_that_it_was_not_fitted_for(stopped, tmp_path, caplog):
    on_whole = fit(written(60))
    save_calibrator(fit(stopped), tmp_path / "learned.json")
    on_stopped = load_calibrator(tmp_path / "learned.json")
    for method, cut, is_unlike in [
        (on_whole, None, False),
        (on_whole, "vote:3", False),
        (on_whole, "lead", True),
        (on_stopped, "lead", False),
        (on_stopped, "lead:2", True),
    ]:
        caplog.clear()
        record = {"paths": ["1"] * 3, "cut_short_by": cut}
        for decision in (
            calibrate(record, method=method),
            *calibrate_file([record], method=method),
        ):
            assert decision.is_probability != is_unlike
        assert caplog.text.count("not fitted for") == 2 * is_unlike


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calls": 0}, "calls= must be"),
        ({"calls": 3, "price": 0.01}, "only one of"),
        ({"calls": 3, "method": "soft-vote"}, "takes neither"),
        ({"max_error": 5}, "max_error= must be"),
    ],
)
def test_a_bad_budget_is_refused_before_the_pool_is_read(options, message):
    with pytest.raises(InputError, match=message):
        fit("unread.jsonl", **options)


def coin_flips(count, seed=0, size=lambda rng: 10, **about):
    """Questions with bare answers, each with a text of its own unless `about` says otherwise."""
    rng, records = Random(seed), []
    for number in range(count):
        ease, (gold, *wrong) = rng.betavariate(1.2, 0.6), rng.sample("1234", 4)
        answers = [gold if rng.random() < ease else rng.choice(wrong) for _ in range(size(rng))]
        name = f"Question {seed} {number}"
        record = {"id": name, "question": name, "gold": gold}
        records.append(record | {"paths": [{"answer": a} for a in answers]} | about)
    return records


def test_questions_that_share_one_text_keep_the_budget(tmp_path):
    policy = fit(coin_flips(100, question="Label it."), calls=1.5, max_rounds=1, max_error=0.2)
    assert "leaves 1 of these 100" in policy.notes[0]
    assert "One labelled question cannot" in policy.notes[-1]
    save_policy(policy, file := tmp_path / "policy.json")
    decisions = calibrate_file(coin_flips(200, seed=1, question="Label it."), policy=file)
    assert sum(decision.calls for decision in decisions) / 200 == pytest.approx(1.5, rel=0.1)


def test_bare_lists_of_paths_keep_the_budget():
    policy = fit(coin_flips(60), calls=1.5, max_rounds=1)
    pools = [[f"Try {number}. The answer is 3."] * 10 for number in range(200)]
    decisions = [calibrate(paths, policy=policy) for paths in pools]
    assert sum(decision.calls for decision in decisions) / 200 == pytest.approx(1.5, rel=0.1)
    assert {decision.id for decision in decisions} == {None}


def test_the_limit_is_tested_on_what_the_policy_would_have_read():
    """Paths that are never bought must not make the bought ones look sure."""

    class Hindsight(standard.StandardProtocol):
        def read(self, question):
            ballot = super().read(question)
            is_whole = len(ballot.paths) == 3
            return ballot if is_whole else replace(ballot, answers=(None,) * len(ballot.paths))

    records = [{"id": i, "gold": "1", "paths": ["So 1."] * 3} for i in range(60)]
    assert fit(records, calls=1, max_error=0.2).threshold is not None
    assert fit(records, calls=1, max_error=0.2, protocol=Hindsight()).threshold is None


@pytest.mark.parametrize("order", ["as sampled", "by answer", "best first"])
def test_sorted_paths_rule_out_a_limit_on_errors_if_order_matters(order):
    records = coin_flips(80)
    for record in records:
        if order == "by answer":
            record["paths"].sort(key=lambda path: path["answer"])
        elif order == "best first":
            record["paths"].sort(key=lambda path, r=record: path["answer"] != r["gold"])
    notes = fit(records, calls=3).notes
    assert any("sorted" in note for note in notes) == (order != "as sampled")
    if order != "as sampled":
        with pytest.raises(InputError, match=r"cannot be guaranteed.*sorted"):
            fit(records, calls=3, max_error=0.3)
        assert fit(records, max_error=0.3).max_error  # it draws every path


def test_paths_that_run_out_rule_out_a_limit_on_errors():
    ragged = coin_flips(80, size=lambda rng: rng.choice([3, 3, 20]))
    with pytest.raises(InputError, match=r"cannot be guaranteed.*used up the recorded paths"):
        fit(ragged, calls=5, max_error=0.3)
    assert not fit(ragged, calls=2, paths=3).notes


def test_a_budget_holds_where_recorded_paths_ran_out():
    policy = fit(coin_flips(80, size=lambda rng: rng.choice([4, 4, 20])), calls=5)
    decisions = [*calibrate_file(coin_flips(60, size=lambda _: 20), policy=policy)]
    assert sum(decision.calls for decision in decisions) / 60 <= 5
    assert "at most 4 paths" in policy.notes[0]


def test_many_distinct_answers_do_not_swell_a_fit(monkeypatch):
    from answer_calib.learning import training, trials

    sizes, fit_ranker = [], trials.fit_ranker

    def counted(pool, *others, **named):
        sizes.append(len(pool.rows))
        return fit_ranker(pool, *others, **named)

    monkeypatch.setattr(trials, "fit_ranker", counted)
    monkeypatch.setattr(training, "_ENOUGH_ROWS", 10_000)
    paths = [{"answer": str(number)} for number in range(1000)]
    policy = fit([{"id": i, "gold": "5", "paths": paths} for i in range(3)], calls=2)
    assert policy.paths == 256 and sizes[0] <= 10_000


def test_a_missing_signal_leaves_every_answer_unaccepted(caplog):
    rng, records = Random(0), coin_flips(120)
    for record in records:
        for path in record["paths"]:
            path["signals"] = {"reward": rng.gauss(path["answer"] == record["gold"], 0.5)}
    policy = fit(records, calls=2, max_error=0.2)
    decisions = list(calibrate_file(coin_flips(3, seed=1), policy=policy))
    assert "No path has reward" in caplog.messages[-1]
    assert all(not d.accepted and "has reward" in d.why_not for d in decisions)
