"""Record, fit, and then `run` or `ask` with the fitted policy."""

import json
from random import Random

import pytest
from fake_server import completion, generated, serving, sums

from answer_calib import InputError, ask, calibrate, evaluate, fit, load, run, save_policy

SENT = {"model": "m", "system": "Add up.", "max_tokens": 50}
QUESTIONS = sums(100)
KNOWN, NEW = QUESTIONS[:90], QUESTIONS[90:]


def warnings(caplog):
    return [record.message for record in caplog.records if record.levelname == "WARNING"]


def with_logprobs(body):
    reply = completion(body)
    for i, choice in enumerate(reply["choices"] if body.get("logprobs") else ()):
        token = {"token": choice["message"]["content"], "logprob": -((body["seed"] + i) % 7) / 10}
        choice["logprobs"] = {"content": [token]}
    return reply


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    out = tmp_path_factory.mktemp("recorded") / "pool.jsonl"
    bare = {"baseline": False, "policy": "vote:6", "logprobs": True}
    with serving(with_logprobs) as server:
        run(KNOWN, base_url=server.url, out=out, **SENT, **bare)
    return out


@pytest.fixture(scope="module")
def policy(recorded):
    return fit(recorded, calls=3, answers="number")


@pytest.fixture
def server():
    with serving(with_logprobs) as server:
        yield server


@pytest.fixture
def go(server, policy, tmp_path):
    usual = {"base_url": server.url, "out": tmp_path / "new.jsonl", "policy": policy}
    return lambda **options: run(NEW, **SENT | usual | {"baseline": False} | options)


def test_a_run_buys_what_a_replay_of_the_full_pool_predicts(go, server, policy, caplog):
    bought = go().questions
    spent = generated(server.bodies)
    assert not warnings(caplog) and all(body["logprobs"] for body in server.bodies)
    predicted = [calibrate(q, policy=policy) for q in go(policy="vote:6", logprobs=True).questions]
    assert spent == sum(decision.calls for decision in predicted) < 6 * len(NEW)
    for question, decision in zip(bought, predicted, strict=True):
        assert calibrate(question, policy=policy).to_dict() == decision.to_dict()
        assert question.cut_short_by == question.provenance["policy"] == "fitted"
        assert (question.provenance["paths"], question.provenance["answers"]) == (6, "number")


def test_a_saved_policy_makes_the_same_calls_and_is_never_overwritten(
    cli, go, server, policy, tmp_path
):
    save_policy(policy, saved := tmp_path / "policy.json")
    (file := tmp_path / "q.jsonl").write_text("".join(json.dumps(q) + "\n" for q in NEW))
    flags = ["--model", "m", "--system", "Add up.", "--max-tokens", "50", "--no-baseline"]
    out = tmp_path / "new.jsonl"
    cli("run", file, *flags, "--base-url", server.url, "--policy", saved, "--out", out)
    pool = list(load(out))
    again = go()
    assert again.usage.calls == 0 and [q.paths for q in again.questions] == [q.paths for q in pool]
    with pytest.raises(InputError, match="would overwrite the input"):
        go(policy=saved.rename(tmp_path / "policy.jsonl"), out=tmp_path / "policy.jsonl")


def test_paths_limits_a_fitted_policy(go):
    assert max(len(question.paths) for question in go(paths=2).questions) <= 2


def test_a_dry_run_gives_the_policy_s_usual_cost_within_true_bounds(go, server, policy):
    planned = go(dry_run=True).forecast
    assert not server.bodies and planned.expected == round(len(NEW) * policy.expected.calls)
    assert planned.calls[0] <= go().usage.calls <= planned.calls[1] == 6 * len(NEW)
    assert f"about {planned.expected}" in str(planned)
    finished = go(dry_run=True).forecast
    assert (finished.calls, finished.expected) == ((0, 0), 0)


def test_a_batch_follows_the_policy_round_by_round(go, tmp_path):
    folder, rounds = tmp_path / "batch", 0
    while files := (result := go(batch=folder, out=tmp_path / "b.jsonl")).request_files:
        lines = [json.loads(line) for line in files[0].read_text().splitlines()]
        replies = [
            {"custom_id": x["custom_id"], "response": {"body": with_logprobs(x["body"])}}
            for x in lines
        ]
        rounds += 1
        (folder / f"{rounds}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in replies))
    texts = [[[path.text for path in q.paths] for q in each.questions] for each in (result, go())]
    assert texts[0] == texts[1] and rounds > 1


CHANGES = [
    ({"model": "other"}, "model"),
    ({"system": "Subtract."}, "prompt"),
    ({"answers": "math"}, "answers"),
]


@pytest.mark.parametrize(("change", "named"), CHANGES)
def test_run_warns_of_what_ask_does_not_accept(go, server, policy, caplog, change, named):
    go(**change)
    why = ask(NEW[0]["question"], base_url=server.url, policy=policy, **SENT | change).why_not
    [by_run] = warnings(caplog)
    assert named in why and by_run.endswith(why)


def test_a_system_prompt_is_the_same_as_a_keyword_or_a_message(server, policy):
    how = {"model": "m", "base_url": server.url, "policy": policy}
    asked = {"role": "user", "content": NEW[0]["question"]}
    assert ask(asked["content"], system="Add up.", **how).is_probability
    assert ask([{"role": "system", "content": "Add up."}, asked], **how).is_probability
    assert all(body["logprobs"] for body in server.bodies)
    assert "another prompt" in ask([asked], **how).why_not


def test_signals_that_a_run_cannot_make_are_named(go, caplog):
    def rewarded_question(gold):
        rewards = {answer: rng.gauss(answer == gold, 0.5) for answer in rng.sample("123", 3)}
        paths = [{"answer": a, "signals": {"reward": reward}} for a, reward in rewards.items()]
        return {"gold": gold, "paths": paths}

    rng = Random(0)
    rewarded = [rewarded_question(rng.choice("123")) for _ in range(60)]
    go(policy=fit(rewarded, calls=3))
    assert "No path has reward" in caplog.text


def test_a_pool_with_no_baseline_is_compared(recorded):
    assert not any(question.single_paths for question in load(recorded))
    methods = set(evaluate(recorded)["method"])
    assert "self-consistency" in methods and "cot" not in methods
