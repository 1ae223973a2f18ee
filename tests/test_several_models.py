"""The models file, prices, the cap in dollars, and policies that draw by model."""

import asyncio
import json
import re
import socket
import threading
from collections import Counter
from dataclasses import replace
from itertools import cycle

import httpx2
import openai
import pytest
from fake_server import completion, generated, saying, serving, sums
from pytest import approx

from answer_calib import (
    Draw,
    InputError,
    ModelError,
    Reply,
    ask,
    ask_async,
    calibrate_file,
    choose,
    fit,
    load,
    run,
    save_policy,
)

FIGS = sums(1)[0]["question"]
CHEAP, DEAR = {"input": 1, "output": 2}, {"input": 10, "output": 30}


def billed(server, price):
    """What the fake server's requests cost: 50 tokens for each prompt, and 10 for each reply."""
    return (
        50 * len(server.bodies) * price["input"] + 10 * generated(server.bodies) * price["output"]
    ) / 1e6


def answering(*answers):
    left = cycle(answers)
    return saying(lambda _: {"message": {"content": f"The answer is {next(left)}."}})


def with_usage(**usage):
    return lambda body: (reply := completion(body)) | {"usage": reply["usage"] | usage}


@pytest.fixture
def small():
    with serving(answering(7)) as server:
        yield server


@pytest.fixture
def large():
    with serving(answering(9)) as server:
        yield server


@pytest.fixture
def models(small, large):
    return {
        "small": {"model": "s", "base_url": small.url, "paths": 3, "price": CHEAP},
        "large": {"model": "l", "base_url": large.url, "paths": 1, "price": DEAR},
    }


@pytest.fixture
def nowhere():
    """The address of a port that is ours, and that nothing listens on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/v1"


class TwoAgree:
    """A user's cascade, which never looks at what is left."""

    def step(self, ballot):
        by_large = [path.model == "large" for path in ballot.paths]
        if not ballot.paths:
            return Draw(2, model="small")
        if any(by_large):
            return choose(ballot, map(float, by_large))
        return Draw(1, model="large") if len(ballot.votes) > 1 else choose(ballot, ballot.agreement)


def test_each_key_goes_only_to_its_own_server(models, small, large, monkeypatch, out):
    secrets = {"OPENAI_API_KEY": "sk-a", "OPENAI_ORG_ID": "org-b", "OPENAI_PROJECT_ID": "proj-c"}
    secrets |= {"OPENAI_ADMIN_KEY": "adm-d", "OPENAI_CUSTOM_HEADERS": "X-Gate: gate-e"}
    for name, value in (secrets | {"LARGE_KEY": "large-f"}).items():
        monkeypatch.setenv(name, value)
    models["large"]["api_key_env"] = "LARGE_KEY"
    run(sums(1), models=models, out=out)
    ask(FIGS, models=models, policy="vote")
    assert set(small.keys) == {None} and set(large.keys) == {"Bearer large-f"}
    headers = str([dict(each) for _, each in small.heads + large.heads])
    assert not any(secret.split()[-1] in headers for secret in secrets.values())
    assert not any(word in out.read_text() for word in ("large-f", "LARGE_KEY", "127.0.0.1"))


@pytest.mark.parametrize("name", ["NO_SUCH_KEY", "gsk_theKeyItself"])
def test_a_missing_key_is_refused_before_any_call(models, small, name):
    models["large"]["api_key_env"] = name
    with pytest.raises(InputError, match="key for l is missing") as refusal:
        ask(FIGS, models=models)
    assert not small.bodies and (name in str(refusal.value)) == name.isupper()


def test_another_providers_key_needs_its_address(monkeypatch, out):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.setenv("THEIR_KEY", "theirs")
    monkeypatch.setattr(openai, "AsyncOpenAI", None)  # so that no request could be made
    for name in ("their-model", "them/their-model"):
        with pytest.raises(InputError, match="base_url"):
            run(sums(1), models={name: {"api_key_env": "THEIR_KEY"}}, out=out, max_calls=1)


def test_a_run_sends_each_question_as_given_to_every_model(cli, small, large, tmp_path, out):
    (questions := tmp_path / "q.jsonl").write_text("\n".join(map(json.dumps, sums(2))))
    (file := tmp_path / "models.toml").write_text(
        f'[small]\nbase_url = "{small.url}"\npaths = 3\ntemperature = 1\ntop_k = 5\n'
        "price = { input = 1, output = 2 }\n"
        f'["l-3.1"]\nbase_url = "{large.url}"\npaths = 1\nmax_completion_tokens = 40\n'
        "price = { input = 10, output = 30 }\n",
        encoding="utf-8-sig",
    )
    command = ("run", questions, "--models", file, "--out", out)
    assert "$0.00182" in cli(*command).err
    asked = [[{"role": "user", "content": each["question"]}] for each in sums(2)]
    assert sorted([body["messages"] for body in large.bodies], key=str) == asked
    sent = [
        {k: v for k, v in s.bodies[0].items() if k not in ("messages", "seed")}
        for s in (small, large)
    ]
    assert sent[0] == {"model": "small", "temperature": 1, "top_k": 5, "n": 3}
    assert sent[1] == {"model": "l-3.1", "temperature": 0.7, "max_completion_tokens": 40}
    for question in load(out):
        assert [path.model for path in question.paths] == ["small"] * 3 + ["l-3.1"]
        assert sum(path.cost for path in question.paths) == approx(110e-6 + 800e-6)
        assert sum(path.input_tokens for path in question.paths) == 100
        assert question.provenance["models"]["small"]["temperature"] == 1
    before = out.read_bytes()
    assert "no new call" in cli(*command).err and out.read_bytes() == before
    assert cli("run", questions, "--models", file, "--out", file).code == 2
    line = json.loads(cli("ask", FIGS, "--models", file).out)
    assert (line["answer"], line["models"], line["cost"]) == ("7", {"small": 3}, approx(110e-6))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "there is no model"),
        ('{"small": {}}', "is TOML, and this is not.*line 1"),
        ('model = "m"', r"\[model\]: this is not a table"),
        ("[gpt-4.1]", r'in quotes, as in \["gpt-4.1"\]'),
        ("[models.small]\npaths = 1", "'small' is a table inside it"),
        ('[m]\nbaseurl = "x"', "is it 'base_url'"),
        ('[m]\napi_key = "hush"', "is it 'api_key_env'"),
        ('[m]\napi_key_env = "sk-hush"', "name of a variable"),
        ('[m]\nbase_url = "hush:8000"', r"\[m\]: a base URL looks like"),
        ("[m]\nprice = 3", "a price is"),
        ("[m]\nprice = { input = 3 }", "price.output"),
        ("[m]\nprice = { input = -1, output = 1 }", "price.input"),
        ("[m]\nprice = { input = nan, output = 1 }", "price.input"),
        ('[m]\nlogprobs = "some"', "logprobs: "),
        ('[m]\nopenai_api_key = "hush"', "is it 'api_key_env'"),
        ("[m]\npaths = 0", "paths: .*equal to 1"),
        ("[m]\nn = 3", "is it 'paths'"),
        ("[m]\ntemperature = 7", "temperature: "),
        ('[m]\nsystem = "Be brief."', "give it as system="),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, out, text, message):
    (file := tmp_path / "models.toml").write_text(text)
    with pytest.raises(InputError, match=f"models.toml.*{message}") as refusal:
        run(sums(1), models=file, out=out, dry_run=True)
    assert "hush" not in str(refusal.value)


def test_values_in_quotes_mean_what_they_say(small):
    table = {"paths": "2", "logprobs": "false", "price": {"input": "1", "output": "2"}}
    decision = ask(FIGS, models={"m": table | {"base_url": small.url}})
    assert (decision.calls, decision.cost) == (2, approx(90e-6))
    assert "logprobs" not in small.bodies[0]


@pytest.mark.parametrize("other", [{"model": "m"}, {"base_url": "http://127.0.0.1:1/v1"}])
def test_a_models_file_goes_with_no_other_model(models, other):
    with pytest.raises(InputError, match="models="):
        ask(FIGS, models=models, **other)


def test_entries_for_one_model_share_no_reply_or_seed(models, small, large, out):
    models["large"] |= {"model": "s", "paths": 3}
    [question] = run(sums(1), models=models, out=out).questions
    assert [path.text[-2] for path in question.paths] == [*"777999"]
    assert small.bodies[0]["seed"] != large.bodies[0]["seed"]
    [swapped] = run(sums(1), models=dict(reversed(models.items())), out=out).questions
    assert swapped.paths == question.paths[3:] + question.paths[:3] and len(large.bodies) == 1


def test_a_keyword_goes_before_the_file(models, small):
    models["small"] |= {"temperature": 1, "max_tokens": 20, "top_p": 0.5}
    ask(FIGS, models=models, temperature=0.3, max_completion_tokens=9, paths=2)
    [body] = small.bodies
    assert (body["temperature"], body["max_completion_tokens"], body["top_p"]) == (0.3, 9, 0.5)
    assert body["n"] == 2 and "max_tokens" not in body


@pytest.mark.parametrize(
    ("usage", "price", "dollars"),
    [
        ({"cost": 0.25}, CHEAP, 0.25),
        ({"cost": 0.25}, None, 0.25),
        ({}, None, None),
        ({"prompt_tokens": None}, CHEAP, None),
        ({"prompt_tokens": None}, {"input": 0, "output": 0}, 0),
        ({"prompt_tokens_details": {"cached_tokens": 40}}, CHEAP, 110e-6),
        ({"prompt_tokens_details": {"cached_tokens": 40}}, CHEAP | {"cached_input": 0.5}, 90e-6),
        ({"completion_tokens_details": {"reasoning_tokens": 21}}, CHEAP, 110e-6),
        ({"total_tokens": 180}, CHEAP, 310e-6),
    ],
)
def test_what_three_paths_cost(small, usage, price, dollars):
    small.respond = with_usage(**usage)
    one = {"gpt-4o-mini": {"base_url": small.url, "price": price}}
    decision = ask(FIGS, models=one, policy="vote:3")
    costs = [path.cost for path in decision.paths]
    assert decision.cost == approx(dollars)
    assert costs == [None] * 3 if dollars is None else sum(costs) == approx(dollars)


def test_a_run_says_when_a_priced_model_reports_no_tokens(models, small, out, caplog):
    run(sums(1), models=models, out=out)
    assert "no cost" not in caplog.text
    small.respond = with_usage(prompt_tokens=None)
    run(sums(3), models=models, out=out)
    assert "6 paths have no cost, as small did not report its tokens" in caplog.text


def test_one_model_has_its_providers_list_price():
    respond = with_usage(prompt_tokens_details={"cached_tokens": 20})
    mock = httpx2.MockTransport(
        lambda sent: httpx2.Response(200, json=respond(json.loads(sent.content)))
    )
    url, http = "https://api.openai.com/v1", httpx2.Client(transport=mock)
    client = openai.OpenAI(base_url=url, api_key="k", http_client=http)
    decision = ask(FIGS, model="gpt-4o-mini", client=client, policy="vote:2")
    assert decision.cost == approx((30 * 0.15 + 20 * 0.075 + 20 * 0.6) / 1e6)
    assert ask(FIGS, model="not-listed", client=client, policy="vote:2").cost is None


def test_a_price_that_is_added_applies_to_stored_replies(models, small, large, out):
    unpriced = {name: table | {"price": None} for name, table in models.items()}
    assert run(sums(1), models=unpriced, out=out).usage.cost is None
    [question] = (again := run(sums(1), models=models, out=out)).questions
    assert sum(path.cost for path in question.paths) == approx(
        billed(small, CHEAP) + billed(large, DEAR)
    )
    assert again.usage.calls == 0


def test_checks_cost_money_too(models, small, large, out):
    small.respond, large.respond = answering(7, 8), completion
    result = run(sums(1), models=models, policy="full", verifier="large", out=out)
    assert len(large.bodies) > 2
    assert result.usage.cost == approx(billed(small, CHEAP) + billed(large, DEAR))
    [replayed] = calibrate_file(out, policy="full")
    assert replayed.cost == approx(result.usage.cost)


def test_a_model_object_can_have_a_price():
    class Seven:
        name = "seven"

        def generate(self, request):
            return Reply("The answer is 7.", tokens=10, prompt_tokens=50)

    decision = ask(FIGS, models={"own": {"model": Seven(), "price": CHEAP}})
    assert (decision.models, decision.cost) == ({"own": 3}, approx(3 * 70e-6))


@pytest.mark.parametrize("limit", [None, 10])
def test_a_cap_in_dollars_is_kept_and_used(models, small, large, out, limit):
    cap = 0.02
    options = {"models": models, "out": out, "max_tokens": limit}
    result = run(sums(40), max_dollars=cap, **options)
    assert result.usage.cost == approx(billed(small, CHEAP) + billed(large, DEAR))
    assert cap / 2 < result.usage.cost <= cap and 0 < len(result.questions) < 40
    assert len(run(sums(40), **options).questions) == 40
    assert (generated(small.bodies), generated(large.bodies)) == (120, 40)


def test_a_reply_that_the_cap_cut_off_is_not_kept(models, large, out):
    def rambling(body):
        choice = {"message": {"content": "Well"}, "finish_reason": "length"}
        return {
            "choices": [choice],
            "usage": {"prompt_tokens": 9, "completion_tokens": body["max_tokens"]},
        }

    large.respond = rambling
    result = run(sums(3), models=models, out=out, max_dollars=0.1)
    assert 0.05 < result.usage.cost <= 0.1 and not result.questions
    large.respond = answering(9)
    assert {q.paths[-1].finish_reason for q in run(sums(3), models=models, out=out).questions} == {
        "stop"
    }


@pytest.mark.parametrize(
    ("respond", "each"),
    [
        (with_usage(cost=0.004), 0.004),
        (with_usage(prompt_tokens=400), 0.0043),
        (lambda _: (500, {}), 8e-4),
    ],
)
def test_the_cap_allows_for_a_server_that_bills_more(models, large, out, respond, each):
    large.respond = respond
    run(sums(20), models={"large": models["large"]}, out=out, max_tokens=10, max_dollars=0.0066)
    assert 0 < len(large.bodies) * each <= 0.0066


@pytest.mark.parametrize("price", [CHEAP, {"input": 0, "output": 0}])
def test_a_resumed_run_keeps_its_cap_though_the_price_is_too_low(small, out, price):
    small.respond, small.latency = with_usage(cost=0.001), 0.01
    one = {"m": {"base_url": small.url, "paths": 1, "price": price}}
    for runs in (1, 2, 3):
        result = run(sums(30), models=one, out=out, max_tokens=10, max_dollars=0.0035)
        assert len(small.bodies) == len(result.questions) == 3 * runs


@pytest.mark.parametrize("cap", [{"max_dollars": 0.01}, {"max_total_tokens": 1500}])
def test_a_small_cap_buys_whole_questions_with_no_token_limit(models, out, cap):
    for runs in (1, 2):
        result = run(sums(40), models=models, out=out, **cap)
        usage = result.usage
        assert usage.cost <= cap.get("max_dollars", 1) and len(result.questions) >= 3 * runs
        assert usage.prompt_tokens + usage.reply_tokens <= cap.get("max_total_tokens", 10**4)


def test_a_verifier_must_be_in_the_file(models, small, out):
    with pytest.raises(InputError, match="'larg' is not one of small, large"):
        run(sums(1), models=models, policy="full", verifier="larg", out=out)
    assert not small.bodies


def test_a_check_is_offered_no_tools_and_no_format(small, out):
    extra = {"tools": [{"type": "function", "function": {"name": "f"}}], "top_k": 5}
    options = {"policy": "full", "paths": 1, "answers": "number", "baseline": False}
    run(sums(1), model="m", base_url=small.url, extra_body=extra, out=out, **options)
    path, *checks = small.bodies
    assert "tools" in path and {("tools" in b, b["top_k"]) for b in checks} == {(False, 5)}


def test_max_retries_covers_empty_replies(small):
    small.respond = saying(lambda _: {"message": {"content": ""}})
    with pytest.raises(ModelError, match="no content"):
        ask(FIGS, model="m", base_url=small.url, policy="vote:1", max_retries=1)
    assert len(small.bodies) == 2


def test_a_cheap_model_that_hangs_leaves_time_for_the_next(models, small):
    over = threading.Event()
    small.respond = lambda _: over.wait(30) and None
    try:
        decision = ask(FIGS, models=models, deadline=4)
    finally:
        over.set()
    assert (decision.answer, decision.models, decision.accepted) == ("9", {"large": 1}, True)


def test_dollars_need_a_price(models, small, out):
    del models["large"]["price"]
    with pytest.raises(InputError, match="max_dollars= needs a price for large"):
        run(sums(1), models=models, out=out, max_dollars=1)
    planned = run(sums(1), models=models, out=out, dry_run=True)
    assert "no price for large" in str(planned) and "$" not in str(planned) and not small.bodies


@pytest.mark.parametrize("cap", [0, -1, float("nan"), "1", True])
def test_a_cap_is_a_positive_number(models, out, cap):
    with pytest.raises(InputError, match="max_dollars= is a number above 0"):
        run(sums(1), models=models, out=out, max_dollars=cap)


def test_a_dry_run_brackets_the_bill(models, small, out):
    options = {"models": models, "out": out, "max_tokens": 10}
    planned = run(sums(5), dry_run=True, **options).forecast
    assert planned.calls == (20, 20) and not small.bodies
    prompts, per_100_tokens, most = map(float, re.findall(r"\$([\d.]+)", str(planned)))
    assert prompts < run(sums(5), **options).usage.cost <= most
    assert per_100_tokens == approx(5 * (3 * 2 + 30) * 100e-6)
    assert str(run(sums(5), dry_run=True, **options)).endswith("at most $0")


@pytest.mark.parametrize(
    ("answers", "policy", "answer", "drawn"),
    [
        ((7,), TwoAgree(), "7", {"small": 2}),
        ((7, 8), TwoAgree(), "9", {"small": 2, "large": 1}),
        ((7,), None, "7", {"small": 3}),
        ((7, 7, 8), None, "9", {"small": 3, "large": 1}),
        ((7,), "vote", "7", {"small": 3, "large": 1}),
    ],
)
def test_a_policy_draws_by_model(models, small, large, answers, policy, answer, drawn):
    small.respond = answering(*answers)
    decision = asyncio.run(ask_async(FIGS, models=models, policy=policy))
    assert (decision.answer, decision.models) == (answer, drawn)
    assert decision.cost == approx(billed(small, CHEAP) + billed(large, DEAR))


def test_a_run_follows_a_policy_as_a_replay_does(models, small, out):
    small.respond = answering(7, 7, 7, 8)
    result = run(sums(4), models=models, policy=TwoAgree(), out=out, concurrency=1)
    decisions = list(calibrate_file(out, policy=TwoAgree()))
    assert Counter(decision.answer for decision in decisions) == {"7": 2, "9": 2}
    assert sum(decision.cost for decision in decisions) == approx(result.usage.cost)


def test_a_policy_that_names_a_missing_model_is_refused(models, small, large):
    declared = TwoAgree()
    declared.models = ["small", "large"]
    for policy, kept in [(TwoAgree(), "large"), (declared, "small")]:
        with pytest.raises(InputError, match=f"is missing; the models are {kept}"):
            ask(FIGS, models={kept: models[kept]}, policy=policy)
    assert not (small.bodies or large.bodies)


@pytest.mark.parametrize(
    "fault", ["unreachable", (500, {}), (401, {}), (429, {}, {"Retry-After": "60"})]
)
@pytest.mark.parametrize("policy", [None, TwoAgree()])
def test_a_cheap_model_that_is_down_is_passed_over(
    models, small, nowhere, pauses, caplog, fault, policy
):
    small.respond = lambda _: fault
    models["small"] |= {"base_url": nowhere} if fault == "unreachable" else {}
    decision = ask(FIGS, models=models, policy=policy)
    assert (decision.answer, decision.models, decision.accepted) == ("9", {"large": 1}, True)
    assert decision.cost == approx(800e-6) and sum(pauses) < 1
    assert "going on without small" in caplog.text


def test_a_strong_model_that_is_down_leaves_the_best_answer_so_far(models, small, large):
    small.respond, large.respond = answering(7, 7, 8), lambda _: (500, {})
    decision = ask(FIGS, models=models)
    assert (decision.answer, decision.accepted) == ("7", False) and "500" in decision.interrupted
    small.respond = large.respond
    with pytest.raises(ModelError) as failure:
        ask(FIGS, models=models)
    assert failure.value.status == 500


def test_a_run_goes_on_without_a_model_only_if_a_policy_directs_it(
    models, large, nowhere, pauses, out
):
    down = models | {"small": models["small"] | {"base_url": nowhere}}
    pool = run(sums(2), models=down, policy=TwoAgree(), out=out).questions
    assert [[path.model for path in q.paths] for q in pool] == [["large"]] * 2 and not pauses
    with pytest.raises(ModelError, match="cannot reach"):
        run(sums(2), models=down, out=out)
    assert [len(q.paths) for q in run(sums(2), models=models, out=out).questions] == [4, 4]
    assert len(large.bodies) == 2


@pytest.mark.parametrize("status", [413, 500])
def test_a_failed_run_names_the_model_at_fault(models, large, pauses, out, status):
    large.respond = lambda _: (status, {})
    with pytest.raises(ModelError, match=r"left out.* for l\b"):
        run(sums(1), models=models, out=out)


def right_if_easy(body):
    """All over the place if the figs come in fives, and otherwise right."""
    figs, seed = int(body["messages"][-1]["content"].split()[2]), body["seed"]
    wrong = (1000 + (seed + i) % 50 for i in range(body.get("n", 1)))
    return answering(*([figs + 5] if figs % 5 else wrong))(body)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Two served models, of which the cheap one fails a fifth of sums; a cascade; its pool."""
    with serving(right_if_easy) as small, serving() as large:
        models = {
            "small": {"base_url": small.url, "paths": 2, "price": CHEAP, "top_p": 0.9},
            "large": {"base_url": large.url, "paths": 1, "price": DEAR, "temperature": 0},
        }
        pool = run(sums(150), models=models, out=tmp_path_factory.mktemp("pool") / "pool.jsonl")
        yield models, fit(pool.questions, match="large", max_error=0.1), pool.questions


def test_a_fitted_cascade_runs_live_as_in_its_replay(recorded, out):
    models, policy, _ = recorded
    bare = {name: {k: t[k] for k in ("base_url", "price")} for name, t in models.items()}
    easy, hard = (ask(sums(4)[i]["question"], models=bare, policy=policy) for i in (0, 3))
    assert (easy.answer, easy.accepted, [*easy.models]) == ("7", True, ["small"])
    assert (hard.answer, hard.accepted, hard.models["large"]) == ("10", True, 1)
    planned = run(sums(10), models=bare, policy=policy, out=out, dry_run=True)
    assert "as in fitting; at most $" in str(planned)
    result = run(sums(10), models=bare, policy=policy, out=out)
    replayed = list(calibrate_file(out, policy=policy))
    assert [(d.answer, d.accepted) for d in replayed] == [(str(q["gold"]), True) for q in sums(10)]
    assert sum(decision.cost for decision in replayed) == approx(result.usage.cost)


def test_a_fitted_cascade_vouches_only_for_what_it_covers(recorded, nowhere, pauses):
    models, policy, _ = recorded

    def asked(number, name, **changes):
        changed = models | {name: models[name] | changes}
        return ask(sums(4)[number]["question"], models=changed, policy=policy)

    by_large = asked(0, "small", base_url=nowhere)
    assert (by_large.answer, by_large.models, by_large.accepted) == ("7", {"large": 1}, True)
    assert "cannot reach" in asked(3, "large", base_url=nowhere).why_not
    assert "top_p 0.9, not 0.5" in asked(0, "small", top_p=0.5).why_not
    deeper = replace(policy, models={"small": 2, "large": 1}, paths=3)
    capped = ask(FIGS, models=models, policy=deeper, paths=1)
    assert capped.why_not == "The policy was fitted with up to 2 paths from 'small', not 1."
    with pytest.raises(InputError, match="'small', which is missing"):
        ask(FIGS, models={"large": models["large"]}, policy=policy)
    with pytest.raises(InputError, match="give it in models="):
        ask(FIGS, model="large", base_url=nowhere, policy=policy)


def test_a_limit_on_errors_does_not_cover_a_model_that_stood_in(recorded, nowhere, tmp_path):
    models, _, pool = recorded
    save_policy(fit(pool, dollars=5e-4, max_error=0.1), file := tmp_path / "policy.json")
    assert "127.0.0.1" not in file.read_text()
    usual = asyncio.run(ask_async(FIGS, models=models, policy=file))
    assert (usual.answer, usual.accepted, [*usual.models]) == ("7", True, ["small"])
    down = models | {"small": models["small"] | {"base_url": nowhere}}
    decision = ask(FIGS, models=down, policy=file)
    assert (decision.answer, decision.accepted) == ("7", False) and "'small'" in decision.why_not
