"""What real servers do: each fault ends in recovery or in one clear message."""

import itertools
import json
import socket

import httpx2
import pytest
from fake_server import completion, saying, serving, sums

from answer_calib.commands.run import run
from answer_calib.core.errors import InputError
from answer_calib.io.pool import read_pool
from answer_calib.llm.calls import CallFailed, Request
from answer_calib.llm.endpoint import Endpoint

KEY = "sk-not-a-real-key-0123456789"


@pytest.fixture
def against(tmp_path, monkeypatch):
    """Run on a server that behaves as `respond` says."""
    monkeypatch.setenv("OPENAI_API_KEY", KEY)

    def against(respond, count=2, name="pool", **options):
        with serving(respond) as server:
            against.bodies = server.bodies
            options = {"policy": "full", "out": tmp_path / f"{name}.jsonl"} | options
            return run(sums(count), model="m", base_url=server.url, **options).questions

    return against


def essence(pool):
    return [[(p.text, p.verified, p.checks) for p in q.paths] for q in pool]


def refusal(message, status=400, **fields):
    return status, {"error": {"message": message} | fields}


def refusing(applies, *args, **fields):
    return lambda body: refusal(*args, **fields) if applies(body) else completion(body)


def at_first(fault):
    """A server that has `fault` the first time that it sees each request."""
    seen = {}

    def respond(body):
        tries = seen.setdefault(json.dumps(body), itertools.count())
        return fault if next(tries) == 0 else completion(body)

    return respond


def only(content, finish_reason="stop"):
    return {"choices": [{"message": {"content": content}, "finish_reason": finish_reason}]}


UNUSABLE = {
    "rate limit": refusal("Slow down.", 429),
    "server fault": refusal("Oops.", 503),
    "null content": only(None),
    "empty content": only(""),
    "content of the wrong type": only(18),
    "only thoughts": only("<think>Let me see.</think>\n"),
    "stopped inside its thoughts": only("<think>We are given"),
    "filtered": only("The answer is", "content_filter"),
    "no choices": {"choices": []},
    "null choices": {"choices": None},
    "an error with status 200": {"error": {"message": "Upstream is down."}},
    "a web page": "<html>Sign in</html>",
    "torn JSON": '{"choices": [{"mess',
    "null": "null",
}
QUIRKS = {
    "ignores n": lambda body: completion(body, most=1),
    "gives too many choices": lambda body: completion(body | {"n": body.get("n", 1) + 1}),
    "rejects any n": refusing(lambda b: "n" in b, "Unsupported parameter.", param="n"),
    "caps n": refusing(
        lambda b: b.get("n", 1) > 8, "Invalid 'n': integer above maximum", param="n"
    ),
    "rejects n, no param": refusing(lambda b: "n" in b, "Invalid n value (only n = 1)", param=None),
    "has four slots": refusing(lambda b: b.get("n", 1) > 4, "n_cmpl cannot be greater than slots"),
    "wants max_completion_tokens": refusing(
        lambda b: "max_tokens" in b or "max_completion_tokens" not in b,
        "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
        param="max_tokens",
    ),
    "null usage": lambda body: completion(body) | {"usage": None},
    "negative usage": lambda body: completion(body) | {"usage": {"completion_tokens": -1}},
    "content in parts": saying(lambda t: {"message": {"content": [{"type": "text", "text": t}]}}),
    "rejects n with a 500": refusing(lambda b: "n" in b, "Only one completion choice allowed", 500),
    "ignores stop": saying(lambda t: {"message": {"content": f"{t}\nQuestion: is it 99?"}}),
    "inline thoughts": saying(lambda t: {"message": {"content": f"<think>99?</think>\n{t}"}}),
    "only a closing tag": saying(
        lambda t: {"message": {"content": f"The answer is 99.</think>{t}"}}
    ),
    "reasoning_content": saying(lambda t: {"message": {"content": t, "reasoning_content": "99"}}),
    "reasoning": saying(lambda t: {"message": {"content": t, "reasoning": "99"}}),
}


@pytest.mark.parametrize("name", [*QUIRKS, *UNUSABLE])
def test_recovery_gives_the_pool_of_a_faultless_server(against, name):
    expected = essence(against(completion, 1, "faultless"))
    assert essence(against(QUIRKS.get(name) or at_first(UNUSABLE[name]), 1)) == expected
    assert all(body.get("n", 2) > 1 and None not in body.values() for body in against.bodies)


@pytest.mark.parametrize("where", ["has 3 figs and gets 5", "has 3 figs and gets X"])
@pytest.mark.parametrize("name", UNUSABLE)
def test_a_failed_call_is_neither_an_answer_nor_a_failed_check(against, tmp_path, name, where):
    def respond(body):
        return UNUSABLE[name] if where in body["messages"][-1]["content"] else completion(body)

    with pytest.raises(InputError, match=r"1 of 2 questions are left out"):
        against(respond)
    assert [q.id for q in read_pool(tmp_path / "pool.jsonl")] == ["q0"]
    assert [max(p.verified for p in q.paths) for q in against(completion)] == [2, 2]


def test_one_null_choice_among_many_is_asked_for_again(against):
    def respond(body):
        reply = completion(body)
        if body.get("n") == 10:
            reply["choices"][4]["message"]["content"] = None
        return reply

    assert essence(against(respond, 1)) == essence(against(completion, 1, "faultless"))


def test_a_seed_that_always_gives_nothing_is_replaced(against):
    cursed = []

    def respond(body):
        cursed[:] = cursed or [body["seed"]]
        return only("") if body["seed"] in cursed else completion(body)

    assert len(against(respond, 1, concurrency=1)[0].paths) == 10


def test_a_prompt_that_is_too_long_costs_only_its_question(against, tmp_path):
    too_long = refusing(
        lambda body: "has 2 figs" in body["messages"][-1]["content"],
        "This model's maximum context length is 64 tokens.",
        code="context_length_exceeded",
    )
    with pytest.raises(InputError, match="maximum context length is 64"):
        against(too_long)
    assert [q.id for q in read_pool(tmp_path / "pool.jsonl")] == ["q1"]


@pytest.mark.parametrize("setting", ["temperature", "stop", "seed"])
def test_a_refused_setting_is_dropped_and_reported(against, caplog, setting):
    refuses = refusing(lambda b: setting in b, "No.", param=setting, code="unsupported_value")
    for _ in range(2):  # the second run has only the store to go by
        assert against(refuses)[0].provenance["dropped"] == [setting]
    assert caplog.text.count(f"refuses the setting {setting!r}") == 1


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (refusal(f"Incorrect API key provided: {KEY}", 401), "refused the API key"),
        (refusal("Check your plan.", 429, type="insufficient_quota"), "no credit left"),
        (refusal("Insufficient Balance", 402), "no credit left"),
        (refusal("The model does not exist.", 404), "has no m"),
    ],
)
def test_a_fault_of_every_call_stops_the_run_at_once(against, tmp_path, fault, message):
    (tmp_path / "pool.jsonl").write_text("an earlier pool")
    with pytest.raises(InputError, match=message) as error:
        against(lambda _: fault, 30, concurrency=2)
    assert len(against.bodies) <= 2
    assert KEY not in str(error.value) and "\n" not in str(error.value)
    assert (tmp_path / "pool.jsonl").read_text() == "an earlier pool"


@pytest.mark.parametrize(
    "fault",
    [
        refusal("Roles must alternate"),
        refusal("temperature must be below 0.5", param="temperature"),
        refusal("max_tokens is too large: 1024", param="max_tokens"),
    ],
)
def test_an_unrelated_400_is_shown_and_costs_only_its_question(against, tmp_path, fault):
    def respond(body):
        return fault if "has 2 figs" in body["messages"][-1]["content"] else completion(body)

    with pytest.raises(InputError, match=f"1 of 2 questions.*{fault[1]['error']['message']}"):
        against(respond, concurrency=1)
    assert [q.id for q in read_pool(tmp_path / "pool.jsonl")] == ["q1"]
    assert all("temperature" in body and "max_tokens" in body for body in against.bodies)


def test_many_refused_prompts_do_not_block_the_rest(against, tmp_path):
    too_long = refusing(
        lambda body: "has 26 figs" not in body["messages"][-1]["content"],
        "The prompt is longer than the maximum model length of 64.",
    )
    with pytest.raises(InputError, match="24 of 25 questions"):
        against(too_long, 25, policy="vote", concurrency=1)
    assert len(against.bodies) == 24 + 2  # a failed question's other calls are not made
    assert [q.id for q in read_pool(tmp_path / "pool.jsonl")] == ["q24"]


def test_unusable_replies_count_towards_the_token_cap(against):
    billed = only("", "content_filter") | {"usage": {"completion_tokens": 950}}
    with pytest.raises(InputError, match="content_filter"):
        against(lambda _: billed, 30, max_total_tokens=1000, concurrency=1)
    assert len(against.bodies) == 3


def test_half_an_emoji_does_not_lose_the_pool(against):
    [q] = against(saying(lambda text: {"message": {"content": f"\ud83d {text}"}}), 1)
    assert q.paths[0].text.startswith("? Try")


def test_a_server_that_only_fails_is_given_up_on(against):
    with pytest.raises(InputError, match="20 questions in a row failed"):
        against(lambda _: only(None), 500, concurrency=1)
    assert len(against.bodies) == 60


def test_the_key_reaches_no_file_and_no_log(against, tmp_path, caplog):
    caplog.set_level("DEBUG")
    against(completion)
    assert not any(KEY.encode() in file.read_bytes() for file in tmp_path.iterdir())
    assert KEY not in caplog.text


def test_identical_paths_bring_a_warning(against, caplog):
    against(completion, name="varied")
    assert "nearly all identical" not in caplog.text
    against(lambda body: completion(body | {"seed": 0}, most=1))
    assert "nearly all identical" in caplog.text and "do_sample" in caplog.text


def test_a_model_that_only_thinks_gives_paths_with_no_answer_and_a_warning(against, caplog):
    thinks = {"message": {"content": None, "reasoning": "Is it 7?"}, "finish_reason": "length"}
    [q] = against(saying(lambda _: thinks), 1)
    assert {(p.text, p.reasoning, p.verified) for p in q.paths} == {("", "Is it 7?", None)}
    assert "10 of 10 paths ended without a result" in caplog.text


def test_llama_cpp_counts_only_one_choice(against):
    def respond(body):
        return completion(body) | {"usage": {"completion_tokens": 10}, "timings": {}}

    assert all(9 <= path.tokens <= 11 for path in against(respond, 1)[0].paths)


@pytest.mark.parametrize("failures", [1, 2])
def test_a_time_out_is_retried(failures):
    tries = itertools.count()

    def slow(request):
        if next(tries) < failures:
            raise httpx2.ReadTimeout("too slow", request=request)
        return httpx2.Response(200, json=only("18"))

    transport = httpx2.MockTransport(slow)
    endpoint = Endpoint("m", "http://127.0.0.1:1/v1", transport=transport, max_retries=1)
    if failures == 1:
        assert endpoint.complete([Request(("?",))])[0].text == "18"
    else:
        with pytest.raises(CallFailed, match="timing out"):
            endpoint.complete([Request(("?",))])


def test_a_server_that_is_down_is_named():
    with socket.socket() as reserved:  # bound but not listening
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(InputError, match=f"cannot reach the server at {address}"):
            Endpoint("m", f"http://{address}/v1", max_retries=0).complete([Request(("?",))])
