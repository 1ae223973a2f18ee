"""A user's own methods and policies, and new ones in the package's tables."""

import html
import json
import threading
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from conftest import measured

from answer_calib import (
    DEMO_POOL,
    Draw,
    InputError,
    Lead,
    Verify,
    calibrate,
    choose,
    compare,
    evaluate,
    fit,
    load,
    load_calibrator,
    save_calibrator,
    write_pool,
)
from answer_calib.core.policies import POLICIES
from answer_calib.learning.methods import CALIBRATORS
from answer_calib.report.next_steps import policy_commands

LAST_IS_RIGHT = [{"gold": n, "paths": [f"So {n + 1}.", f"So {n}."]} for n in range(40)]


class Memoriser:
    """Learns in place, and votes on any question that it has not seen."""

    def __init__(self, locked=False):
        self.known = {}
        self.lock = threading.Lock() if locked else None

    def fit(self, examples):
        for example in examples:
            self.known[example.ballot.id] = [
                *map(example.is_right, range(len(example.ballot.paths)))
            ]
        return self

    def decide(self, ballot):
        return choose(ballot, self.known.get(ballot.id, ballot.agreement))


class Last:
    """Keep the 100% newest path."""

    def decide(self, ballot):
        return choose(ballot, [(i + 1) / len(ballot.paths) for i in range(len(ballot.paths))])


class LastIfVerified(Last):
    needs = "verdicts"


@dataclass
class Second:
    """Draw two paths, and keep the second."""

    paths: int = 2

    def step(self, ballot):
        return Last().decide(ballot) if ballot.paths else Draw(min(2, self.paths))


def test_a_memoriser_scores_exactly_what_voting_does():
    memoriser = Memoriser()
    accuracy = evaluate(LAST_IS_RIGHT, {"memoriser": memoriser}).set_index("method").accuracy
    assert accuracy["memoriser"] == accuracy["self-consistency"]
    assert memoriser.known == {}


def test_a_trainer_that_folds_would_share_is_refused():
    with pytest.raises(InputError, match=r"Memoriser cannot be copied.*__deepcopy__"):
        evaluate(LAST_IS_RIGHT, {"memoriser": Memoriser(locked=True)})


def test_a_fit_that_returns_nothing_is_explained():
    class InPlace:
        def fit(self, examples):
            pass

    with pytest.raises(InputError, match=r"InPlace\.fit must return a calibrator"):
        evaluate(LAST_IS_RIGHT, {"mine": InPlace()})


def test_one_line_adds_a_calibrator_and_a_policy(cli, tmp_path, monkeypatch, undrawn):
    monkeypatch.setitem(CALIBRATORS, "last", Last())
    monkeypatch.setitem(POLICIES, "second", lambda paths, _: Second(paths))
    write_pool(load(LAST_IS_RIGHT), tmp_path / "pool.jsonl")
    assert "last: Keep the 100% newest path." in " ".join(cli("calibrate", "--help").out.split())
    assert "second" in cli("run", "--help").out
    first_line = cli("calibrate", tmp_path / "pool.jsonl", "--method", "last").out.splitlines()[0]
    assert json.loads(first_line)["answer"] == "0"

    assert cli("compare", tmp_path / "pool.jsonl", "--out", tmp_path).code == 0
    page = html.unescape((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert "Keep the 100% newest path." in page and "Draw two paths, and keep the second." in page
    assert "\nsecond," in (tmp_path / "budget.csv").read_text()
    assert "\nlast,100.0," in (tmp_path / "comparison.csv").read_text()


def test_a_users_objects_reach_the_report(report):
    policies = {"two": Second(), "eager": Lead(2, 1, lead=1)}
    made = report(LAST_IS_RIGHT[:15], methods={"<mine>": Last()}, policies=policies)
    assert made.comparison.set_index("method").accuracy["<mine>"] == 100
    assert made.budget.set_index("policy").calls[["two", "eager"]].tolist() == [2, 1]
    assert "calibrate_file('POOL', method=methods['<mine>'])" in made.commands


def test_the_suggested_python_runs(report, tmp_path):
    class FitsLast:
        def fit(self, examples):
            return Last()

    write_pool(load(LAST_IS_RIGHT[:15]), tmp_path / "pool.jsonl")
    names = {"methods": {"mine": FitsLast()}}
    commands = report(tmp_path / "pool.jsonl", **names).commands
    (command,) = (each for each in commands if each.startswith("calibrate_file"))
    exec(f"from answer_calib import *\ndecisions = [*{command}]", names)
    assert [decision.path for decision in names["decisions"]] == [1] * 15


def test_a_users_policy_is_run_from_python():
    class One:
        def step(self, ballot):
            return Last().decide(ballot) if ballot.paths else Draw(1)

    comparison = measured([{"gold": 1, "paths": ["1"] * 3}] * 3, policies={"mine": One()})
    assert "policy=policies['mine']" in policy_commands(comparison, "mine", "out")


def test_what_lacks_its_evidence_is_left_out_and_named(report):
    own = {"methods": {"strict": LastIfVerified()}}
    own["policies"] = {"long": Lead(10), "checking": "lazy"}
    lacking, verified = report(LAST_IS_RIGHT[:5], **own), report([*load(DEMO_POOL)][:5], **own)
    for name in ("strict", "long", "checking"):
        assert f"{name} is left out" in lacking.text
        assert name in [*verified.comparison.method, *verified.budget.policy]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"methods": {"mine": Last}}, "an object with decide or fit"),
        ({"methods": {"mine": "nonsense"}}, "there is no method"),
        ({"methods": {"mine": SimpleNamespace(decide=lambda _: "1")}}, "the result of choose"),
        ({"methods": [Last()]}, "a dict from names"),
        ({"policies": {"mine": Last()}}, "an object with step"),
        ({"policies": {"lead": Lead(2)}}, "already a row"),
        ({"protocol": object()}, "there is no protocol"),
        ({"protocol": "paper", "answers": str.strip}, "answers= goes with protocol='standard'"),
    ],
)
def test_a_bad_input_is_refused_and_nothing_is_written(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        compare(LAST_IS_RIGHT[:3], tmp_path / "out", **options)
    assert not list(tmp_path.rglob("*.*"))


@pytest.mark.parametrize("move", [None, Draw(0), Draw(1.5), Verify(()), Verify((0,)), "18"])
def test_a_move_that_buys_nothing_is_refused(report, move):
    class Stuck:
        def step(self, ballot):
            return move

    with pytest.raises(InputError, match="the policy Stuck returned"):
        report(LAST_IS_RIGHT[:2], policies={"stuck": Stuck()})


def test_a_replay_shows_all_that_was_paid_for_and_nothing_else():
    seen = []

    class Watching:
        def step(self, ballot):
            seen.append(ballot)
            return [Draw(1), Verify((0,)), Last().decide(ballot)][len(seen) - 1]

    path = {"text": "So 1.", "tokens": 7, "logprob": -0.5, "correct": True}
    verdict = {"verified": 2, "checks": 3, "check_tokens": 40, "signals": {"verifier": 4.5}}
    calibrate({"id": "q", "paths": [path | verdict, "So 2."]}, question="Why?", policy=Watching())
    drawn, verified = (ballot.paths[0].model_dump(exclude_none=True) for ballot in seen[1:])
    assert drawn == {"text": "So 1.", "tokens": 7, "logprob": -0.5}
    assert verified == drawn | verdict
    assert (seen[0].id, seen[0].question, seen[0].paths) == ("q", "Why?", ())


def test_a_feature_newer_than_a_calibrator_gets_no_weight(tmp_path):
    pool, file = [*load(DEMO_POOL)], tmp_path / "learned.json"
    save_calibrator(fit(pool), file)
    saved = json.loads(file.read_text())
    saved["ranker"]["weights"]["verified"] = 0.0
    file.write_text(json.dumps(saved))
    expected = [calibrate(question, method=load_calibrator(file)) for question in pool]
    del saved["ranker"]["weights"]["verified"]
    file.write_text(json.dumps(saved))
    assert [calibrate(question, method=load_calibrator(file)) for question in pool] == expected


def test_a_calibrator_records_how_its_answers_were_read(tmp_path, caplog):
    save_calibrator(fit(LAST_IS_RIGHT, protocol="paper"), tmp_path / "learned.json")
    saved = json.loads((tmp_path / "learned.json").read_text())
    assert (saved["format_version"], saved["protocol"], saved["answers"]) == (3, "paper", "auto")
    fitted = load_calibrator(tmp_path / "learned.json")
    caplog.clear()
    calibrate(["So 1."], method=fitted, protocol="paper")
    assert not caplog.text
    decision = calibrate(["So 1."], method=fitted)
    assert "fitted with protocol='paper', not 'standard'" in decision.why_not
    assert decision.why_not in caplog.text and not decision.is_probability


@pytest.mark.parametrize(
    "given", [lambda file: file, lambda file: file.parent.glob("*.csv"), lambda file: load(file)]
)
def test_compare_never_replaces_its_input(tmp_path, undrawn, given):
    (file := tmp_path / "errors.csv").write_text(text := "id,gold,response\n1,1,So 1.\n1,1,So 2.\n")
    with pytest.raises(InputError, match="would overwrite the input"):
        compare(given(file), tmp_path)
    assert file.read_text() == text


def test_a_role_may_be_given_no_column():
    assert "unified" not in [*evaluate(LAST_IS_RIGHT[:3], columns={"score": None}).method]
