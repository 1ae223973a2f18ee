"""Replaying a policy that draws from several models, and what it costs in dollars."""

import json

import pytest

from answer_calib import Draw, calibrate, choose


class TwoAgree:
    def step(self, ballot):
        if not ballot.paths:
            return Draw(2, model="small")
        if len(ballot.votes) > 1 and ballot.left_of["large"]:
            return Draw(1, model="large")
        return choose(ballot, ballot.agreement)


class Insists:
    def __init__(self, model):
        self.model = model

    def step(self, ballot):
        return Draw(1, model=self.model)


def paths(small, large):
    dear = [{"text": f"It is {large}.", "model": "large", "cost": 1.0}]
    return dear + [{"text": f"So {each}.", "model": "small", "cost": 0.01} for each in small]


def test_each_models_paths_are_drawn_in_file_order_and_billed():
    agreed = calibrate(paths([7, 7, 9], 8), policy=TwoAgree())
    assert (agreed.answer, agreed.models, agreed.cost) == ("7", {"small": 2}, 0.02)
    split = calibrate(paths([7, 8, 9], 8), policy=TwoAgree())
    assert (split.answer, split.models, split.cost) == ("8", {"small": 2, "large": 1}, 1.02)
    assert split.rounds == 2


def test_path_is_the_index_in_the_file():
    pool = paths([7, 8, 9], 8)
    decision = calibrate(pool, policy=TwoAgree())
    assert decision.path == decision.to_dict()["path"] == 2
    assert decision.text == pool[2]["text"]
    assert decision.table().query("chosen").index.tolist() == [2]


def test_a_named_rule_takes_the_next_paths_whoever_wrote_them(cli, tmp_path):
    (tmp_path / "pool.jsonl").write_text(json.dumps({"id": 1, "paths": paths([8, 9, 9], 8)}))
    out = tmp_path / "out.jsonl"
    cli("calibrate", tmp_path / "pool.jsonl", "--policy", "lead:2", "--out", out)
    line = json.loads(out.read_text())
    assert (line["cost"], line["models"]) == (1.01, {"large": 1, "small": 1})


@pytest.mark.parametrize("model, had", [("small", 2), ("absent", 0)])
def test_asking_a_model_for_more_than_it_has_forces_the_decision(model, had):
    decision = calibrate(paths([7, 7], 8), policy=Insists(model))
    assert not decision.accepted
    assert decision.interrupted == f"the policy wanted more than {had} paths from '{model}'"


def test_every_request_pays_for_its_whole_prompt():
    path = {"answer": "7", "model": "small", "cost": 1 + 2, "prompt_cost": 8, "request_paths": 4}
    assert calibrate([path] * 4, policy="vote").cost == 4 + 8
    assert calibrate([path] * 4, policy="vote:2").cost == 2 + 8
    assert calibrate([path] * 4, policy=Insists("small")).cost == 4 * (1 + 8)


@pytest.mark.parametrize("cost", [None, "cheap", -1])
def test_a_missing_price_is_not_taken_for_zero(cost):
    decision = calibrate([{"answer": "7", "cost": 1}, {"answer": "7", "cost": cost}], policy="vote")
    assert decision.cost is None
    assert "cost" not in decision.to_dict()


def test_a_methods_decision_costs_all_the_paths():
    assert calibrate(paths([7, 7], 8)).cost == pytest.approx(1.02)
    assert calibrate(["7", "7"]).cost is None
