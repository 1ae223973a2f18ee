"""Asking one question live. The faults of servers are in test_endpoint_faults.py."""

import asyncio
import contextvars
import gc
import itertools
import json
import os
import random
import socket
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import httpx2
import openai
import pytest
from fake_server import completion, generated, saying, serving, sums

from answer_calib import (
    DEMO_POOL,
    InputError,
    ask,
    ask_async,
    calibrate,
    fit,
    load,
    run,
    write_pool,
)

FIGS = sums(1)[0]["question"]


def in_a_loop(*args, **options):
    return asyncio.run(ask_async(*args, **options))


either = pytest.mark.parametrize("ask", [ask, in_a_loop])


@pytest.fixture
def server():
    with serving(saying(lambda _: {"message": {"content": "The answer is 7."}})) as server:
        server.options = {"model": "m", "base_url": server.url}
        yield server


def giving(*paths):
    """A sampler that gives these paths in turn."""
    left = iter(paths)
    return lambda count: [*itertools.islice(left, count)]


def serves(paths):
    """A server that does the same."""
    take = giving(*paths)
    return lambda body: {"choices": [{"message": {"content": t}} for t in take(body.get("n", 1))]}


@either
def test_the_question_is_sent_as_given_and_nothing_else(ask, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    decision = ask(FIGS, **server.options)
    [body] = server.bodies
    assert body.pop("messages") == [{"role": "user", "content": FIGS}]
    assert body.keys() == {"model", "temperature", "seed", "n"} and body["n"] == 3
    assert (decision.answer, decision.text, decision.accepted) == ("7", "The answer is 7.", True)
    assert (decision.calls, decision.tokens, decision.is_probability) == (3, 30, False)
    assert not [*tmp_path.iterdir()]


def test_messages_and_settings_pass_through(server):
    messages = [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": FIGS}]
    form = {"type": "json_schema", "json_schema": {"properties": {"password": {}}}}
    settings = {"response_format": form, "reasoning_effort": "low", "max_completion_tokens": 9}
    ask(messages, **server.options, **settings, temperature=None, extra_body={"top_k": 5})
    [body] = server.bodies
    assert body == settings | {"model": "m", "messages": messages, "top_k": 5, "n": 3} | {
        "seed": body["seed"]
    }


def test_a_stop_string_that_the_server_ignores_is_still_applied(server):
    server.respond = saying(lambda _: {"message": {"content": "It is 7. END It is 8."}})
    assert ask(FIGS, **server.options, stop="END").text == "It is 7."
    assert server.bodies[0]["stop"] == ["END"]


def test_samples_are_new_each_time_unless_seeded(server):
    for seed in ({}, {}, {"seed": 1}, {"seed": 1}):
        random.seed(0)
        ask(FIGS, **server.options, **seed)
    first, second, third, fourth = (body["seed"] for body in server.bodies)
    assert first != second and third == fourth


@pytest.fixture(scope="module")
def demo():
    return [*load(DEMO_POOL)][:60]


@pytest.fixture(scope="module")
def fitted(demo):
    texts = [
        {"question": q.question, "gold": q.gold, "paths": [p.text for p in q.paths]} for q in demo
    ]
    return fit(texts, calls=3)


@pytest.mark.parametrize("policy", ["lead", "lead:2", "adaptive", "window:3", "vote:4", "fitted"])
def test_it_decides_and_calls_as_a_replay_predicts(server, demo, fitted, policy):
    policy = fitted if policy == "fitted" else policy
    for question in demo[:6]:
        texts = [path.text for path in question.paths]
        server.respond, server.bodies[:] = serves(texts), []
        decision = ask(question.question, **server.options, policy=policy)
        replay = calibrate(texts, question=question.question, policy=policy)
        assert decision.to_dict() == replay.to_dict() and generated(server.bodies) == replay.calls
        assert (decision.text, decision.is_probability) == (replay.text, replay.is_probability)


@pytest.mark.parametrize("policy", ["lead", "lazy", "full"])
def test_a_verifier_is_used_as_a_replay_predicts(policy):
    texts = [f"The answer is {n}." for n in (8, 7) * 5]
    decision = ask(
        FIGS, sample=giving(*texts), policy=policy, verifier=lambda q, p: p.answer == "7"
    )
    judged = [{"text": text, "verified": int("7" in text), "checks": 1} for text in texts]
    assert decision.to_dict() == calibrate(judged, question=FIGS, policy=policy).to_dict()
    assert decision.answer == "7"


@either
def test_no_check_is_made_unless_asked_for(ask, server):
    async def seven(question, path):
        return path.answer == "7"

    tied = [f"The answer is {n}." for n in (8, 7) * 5]
    server.respond = serves(tied)
    assert (ask(FIGS, **server.options).answer, generated(server.bodies)) == ("8", 10)
    assert ask(FIGS, sample=giving(*tied), verifier=seven).answer == "7"

    server.respond, server.bodies[:] = completion, []
    decision = ask(FIGS, sample=giving(*tied), verifier="judge", base_url=server.url)
    assert (decision.answer, decision.calls) == ("7", 10 + generated(server.bodies))
    assert all(body["model"] == "judge" and "max_tokens" not in body for body in server.bodies)


def test_a_verifier_that_the_policy_never_uses_is_pointed_out(caplog):
    ask(FIGS, sample=giving("7"), policy="vote:1", verifier=lambda q, p: True)
    assert "verifier is not used" in caplog.text


def test_a_fitted_policy_does_without_checks_and_accepts_nothing_unchecked():
    def only_a_check_tells(number):
        gold = "78"[number % 2]
        passes = gold if number % 15 else "neither"
        paths = [{"text": a, "verified": int(a == passes), "checks": 1} for a in "78"]
        return {"gold": gold, "paths": paths}

    checking = fit([*map(only_a_check_tells, range(60))], price=0.001)
    without = ask(FIGS, sample=giving("7", "8"), policy=checking)
    assert without.calls == len(without.paths) and "no verifier" in without.why_not
    checked = ask(
        FIGS, sample=giving("7", "8"), policy=checking, verifier=lambda q, p: p.text == "7"
    )
    assert (checked.answer, checked.accepted) == ("7", True) and checked.calls > len(checked.paths)


def test_a_fitted_policy_brings_its_kind_and_asks_for_its_logprobs(server):
    def with_logprobs(number):
        chance, gold = random.Random(number), "78"[number % 2]
        said = chance.choices("78", k=3)
        paths = [
            {"text": a, "signals": {"logprob": (a == gold) - 1 - 2 * chance.random()}} for a in said
        ]
        return {"gold": gold, "paths": paths}

    policy = fit([*map(with_logprobs, range(60))], calls=2, answers="exact")
    decision = ask(FIGS, **server.options, policy=policy)
    assert decision.answer == "The answer is 7." and server.bodies[0]["logprobs"]
    assert "logprob" in decision.why_not
    far_off = itertools.repeat({"text": "7", "signals": {"logprob": 1e6}})
    assert "far outside" in ask(FIGS, sample=lambda count: far_off, policy=policy).why_not


def test_a_sampler_is_not_held_to_a_policys_settings_for_a_server(server, tmp_path):
    how = {"prompt": "as_given", "policy": "vote", "paths": 3, "extra_body": {"top_p": 0.9}}
    questions = [each["question"] for each in sums(30)]
    pool = run(questions, out=tmp_path / "pool.jsonl", **server.options, **how).questions
    assert ask(FIGS, sample=sevens, policy=fit(pool, calls=2)).answer == "7"


def test_a_chat_joins_a_pool_whole(server, tmp_path):
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": FIGS}]
    write_pool([ask(chat, **server.options).to_question()], tmp_path / "pool.jsonl")
    [question] = load(tmp_path / "pool.jsonl")
    assert (question.messages, question.question) == (chat, FIGS)


def test_its_paths_can_join_a_pool(server, tmp_path):
    write_pool([ask(FIGS, **server.options).to_question(gold=7)], tmp_path / "pool.jsonl")
    [question] = load(tmp_path / "pool.jsonl")
    assert (question.question, question.gold, len(question.paths)) == (FIGS, "7", 3)
    assert (question.cut_short_by, question.provenance["model"]) == ("lead", "m")


def test_choices_hold_the_answer_to_the_options():
    sample = giving("Maybe.", *["It is spam."] * 3)
    decision = ask("Spam or not?", sample=sample, answers="label", choices=["spam", "ham"])
    assert decision.calls == 4 and decision.ballot.answers[0] is None


def test_identical_paths_are_not_accepted():
    decision = ask(FIGS, sample=lambda count: ["First I think. " * 9 + "The answer is 7."] * count)
    assert (decision.answer, decision.accepted) == ("7", False)
    assert "all identical" in decision.why_not


def test_a_round_goes_out_together_and_counts_in_the_order_asked(server):
    server.respond = lambda body: completion(body, most=1)
    ask(FIGS, **server.options, seed=0, policy="vote:2")  # which shows that n is ignored
    first, together, turns = server.bodies[0]["seed"], threading.Barrier(3), threading.Condition()
    left = [0, 1, 2]

    def last_first(body):
        together.wait(30)
        with turns:
            turns.wait_for(lambda: left[-1] == body["seed"] - first, 30)
            turns.notify_all()
            return {"choices": [{"message": {"content": f"The answer is {left.pop()}."}}]}

    server.respond = last_first
    decision = ask(FIGS, **server.options, seed=0, policy="vote:3")
    assert (decision.ballot.answers, decision.answer, decision.tokens) == (
        ("0", "1", "2"),
        "0",
        None,
    )


@either
def test_a_deadline_gives_the_best_so_far_or_an_error(ask, server):
    over = threading.Event()
    answer = serves(["The answer is 8.", "The answer is 7.", "The answer is 7."])
    server.respond = lambda body: (
        answer(body) if len(server.bodies) == 1 else over.wait(30) and None
    )
    try:
        decision = ask(FIGS, **server.options, deadline=1)
        with pytest.raises(TimeoutError, match="no reply had come") as error:
            ask(FIGS, **server.options, deadline=0.05)
    finally:
        over.set()
    assert (decision.answer, decision.accepted, len(decision.paths)) == ("7", False, 3)
    assert decision.calls == 5 and "deadline" in decision.interrupted
    assert isinstance(error.value, InputError)


def test_a_deadline_keeps_what_a_generator_has_given():
    async def one_then_nothing(count):
        yield "7"
        await asyncio.Event().wait()

    decision = in_a_loop(FIGS, sample=one_then_nothing, deadline=0.5)
    assert (decision.answer, decision.calls, decision.accepted) == ("7", 1, False)


@either
def test_a_deadline_leaves_a_blocked_verifier_behind(ask):
    over = threading.Event()
    options = {"policy": "full", "paths": 2, "verifier": lambda q, p: over.wait(30)}
    decision = ask(FIGS, sample=giving("7", "8"), deadline=0.5, **options)
    assert not over.is_set() and (decision.answer, decision.accepted) == ("7", False)
    over.set()


@pytest.mark.parametrize("own_client", [False, True])
def test_cancelling_closes_the_request(own_client):
    def read_to_the_end(connection):
        with connection:
            connection.settimeout(30)
            while connection.recv(4096):
                pass

    async def cancel(listener):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        async with openai.AsyncOpenAI(base_url=url, api_key="k") as client:
            where = {"client": client} if own_client else {"base_url": url}
            task = asyncio.create_task(ask_async(FIGS, model="m", **where))
            connection, _ = await asyncio.to_thread(listener.accept)
            assert await asyncio.to_thread(connection.recv, 4) == b"POST"
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            await asyncio.to_thread(read_to_the_end, connection)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        asyncio.run(cancel(listener))


def test_an_async_sampler_runs_on_the_callers_loop_and_is_cancelled_with_it():
    async def main():
        begun, seen = asyncio.Event(), []

        async def sample(count):
            try:
                begun.set()
                await asyncio.Event().wait()
            finally:
                seen.append(asyncio.get_running_loop())

        task = asyncio.create_task(ask_async(FIGS, sample=sample))
        await begun.wait()
        task.cancel()
        await asyncio.wait([task])
        assert seen == [asyncio.get_running_loop()] and task.cancelled()

    asyncio.run(main())


def test_connections_outlive_questions_loops_and_threads(server):
    async def in_a_running_loop():
        return ask(FIGS, **server.options)

    asyncio.run(in_a_running_loop())
    in_a_loop(FIGS, **server.options)
    in_a_loop(FIGS, **server.options)
    assert len(server.ports) == 3 and len(set(server.ports)) == 1

    server.respond = lambda body: completion(body | {"temperature": 0})
    with ThreadPoolExecutor(20) as threads:
        found = threads.map(lambda q: ask(q["question"], **server.options).answer, sums(40))
        assert [*found] == [str(q["gold"]) for q in sums(40)]


@pytest.mark.parametrize("kind", ["OpenAI", "AsyncOpenAI", "AzureOpenAI", "AsyncAzureOpenAI"])
def test_a_client_of_ones_own_is_used_and_left_as_it_was(server, kind):
    azure = {"azure_endpoint": server.url, "api_version": "1"}
    where = azure if "Azure" in kind else {"base_url": server.url}
    client = getattr(openai, kind)(api_key="mine", default_headers={"X-Team": "a"}, **where)

    async def both():
        first = await ask_async(FIGS, model="org/m", client=client)
        return first, ask(FIGS, model="org/m", client=client)

    assert [decision.answer for decision in asyncio.run(both())] == ["7", "7"]
    assert set(server.keys) == {None if "Azure" in kind else "Bearer mine"}
    assert not client.is_closed() and client.max_retries == 2


def test_an_async_client_with_its_own_connections_stays_on_its_loop(server):
    http = openai.DefaultAsyncHttpxClient()
    client = openai.AsyncOpenAI(base_url=server.url, api_key="k", http_client=http)
    with pytest.raises(InputError, match="belongs to your event loop"):
        ask(FIGS, model="m", client=client)
    assert in_a_loop(FIGS, model="m", client=client).answer == "7"


def test_an_async_client_with_a_mock_transport_has_no_loop_of_its_own():
    reply = httpx2.Response(200, json={"choices": [{"message": {"content": "7"}}] * 3})
    http = httpx2.AsyncClient(transport=httpx2.MockTransport(lambda _: reply))
    client = openai.AsyncOpenAI(base_url="http://127.0.0.1/v1", api_key="k", http_client=http)
    assert ask(FIGS, model="m", client=client).calls == 3


def test_an_async_client_outlives_the_loops_that_use_it(server):
    client = openai.AsyncOpenAI(base_url=server.url, api_key="k")
    assert [in_a_loop(FIGS, model="m", client=client).calls for _ in range(3)] == [3] * 3
    assert len(set(server.ports)) == 1


def test_a_token_provider_runs_on_the_callers_loop(server):
    async def main():
        async def token():
            return str(asyncio.get_running_loop() is mine)

        mine = asyncio.get_running_loop()
        async with openai.AsyncOpenAI(base_url=server.url, api_key=token) as client:
            await ask_async(FIGS, model="m", client=client)

    asyncio.run(main())
    assert server.keys == ["Bearer True"]


async def is_two(question, path):
    return path.answer == "2"


class AsyncCall:
    async def __call__(self, question, path):
        return await is_two(question, path)


class AsyncMethod:
    verify = staticmethod(is_two)


@either
@pytest.mark.parametrize("check", [is_two, lambda q, p: is_two(q, p), AsyncCall(), AsyncMethod()])
def test_any_async_verifier(ask, check):
    decision = ask(FIGS, sample=giving(*"12"), policy="full", paths=2, verifier=check)
    assert (decision.answer, decision.calls) == ("2", 4)


def test_an_async_sampler_may_itself_ask():
    async def sample(count):
        return [ask(FIGS, sample=sevens).text] * count

    assert ask(FIGS, sample=sample, deadline=30).accepted


def test_a_deadline_leaves_a_blocked_async_sampler_behind():
    async def sample(count):
        yield "7"
        over.wait(30)
        ended.set()

    over, ended = threading.Event(), threading.Event()
    assert ask(FIGS, sample=sample, deadline=0.5).answer == "7" and not ended.is_set()
    over.set()


def test_a_plain_sampler_that_needs_a_loop_is_told_what_to_do():
    with pytest.raises(RuntimeError) as raised:
        in_a_loop(FIGS, sample=lambda count: asyncio.get_running_loop())
    assert "async def" in raised.value.__notes__[0]


def test_a_deadline_names_the_fault_that_used_up_the_time(server):
    server.respond = lambda _: (503, {"error": "loading"}, {"Retry-After": "60"})
    with pytest.raises(TimeoutError, match="503: loading"):
        ask(FIGS, **server.options, deadline=1)


async def sevens(count):
    return ["7"] * count


async def yielded_sevens(count):
    while True:
        yield "7"


@either
@pytest.mark.parametrize(
    ("sample", "calls"),
    [
        (lambda count: ["7"] * count, 3),
        (lambda count: "7", 3),
        (lambda count: ({"answer": 7, "tokens": 2},) * 2, 3),
        (lambda count: ["7"] * 5, 5),
        (lambda count: itertools.repeat("7"), 3),
        (lambda count: sevens(count), 3),
        (sevens, 3),
        (yielded_sevens, 3),
    ],
)
def test_any_sampler(ask, sample, calls):
    decision = ask(FIGS, sample=sample)
    assert (decision.answer, len(decision.paths), decision.accepted) == ("7", 3, True)
    assert decision.calls == (4 if decision.tokens else calls) and decision.tokens in (None, 8)


@either
def test_a_sampler_that_fails(ask):
    def breaks(count):
        yield "7"
        raise KeyError("quota")

    decision = ask(FIGS, sample=breaks)
    assert (decision.answer, decision.calls, decision.accepted) == ("7", 1, False)
    assert decision.interrupted == "KeyError('quota')"
    assert "no paths" in ask(FIGS, sample=giving("7")).interrupted
    with pytest.raises(KeyError):
        ask(FIGS, sample=lambda count: {}["quota"])
    with pytest.raises(RuntimeError, match="StopIteration"):
        ask(FIGS, sample=lambda count: next(iter(())))
    with pytest.raises(ZeroDivisionError):  # a bug in a verifier is not a model's failure
        ask(FIGS, sample=giving("7", "8"), paths=2, verifier=lambda q, p: 1 / 0)


def test_a_samplers_own_thread_that_runs_out_of_paths_is_an_error_not_a_hang():
    with pytest.raises(RuntimeError, match="StopIteration"):
        ask(FIGS, sample=lambda count: asyncio.to_thread(next, iter(())), deadline=30)


def test_ctrl_c_in_a_sampler_ends_only_that_question():
    def interrupted(count):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ask(FIGS, sample=interrupted)
    assert ask(FIGS, sample=sevens).answer == "7"


def test_plain_code_runs_in_the_callers_thread_or_context_and_never_on_its_loop():
    threads, tag = [], contextvars.ContextVar("tag")

    def note(result):
        threads.append((threading.current_thread(), tag.get()))
        return result

    tag.set("mine")
    options = {"sample": lambda count: note(["7", "8"]), "answers": note, "policy": "full"}
    options |= {"paths": 2, "verifier": lambda question, path: note(True)}
    ask(FIGS, **options)
    assert set(threads) == {(threading.current_thread(), "mine")}
    threads.clear()
    in_a_loop(FIGS, **options)
    assert {tag for _, tag in threads} == {"mine"}
    assert threading.current_thread() not in dict(threads)


def test_a_model_object_is_asked_like_any_other():
    class Model:
        name = "mine"

        def generate(self, request):
            return f"{request.messages[0]['content']} is the answer."

    assert ask("12", model=Model()).answer == "12"


def test_nothing_is_kept_of_a_question(server):
    class Kind:
        def __call__(self, reply):
            return reply

    kinds = [Kind() for _ in range(5)]
    alive = weakref.WeakSet(kinds)
    while kinds:
        in_a_loop(FIGS, **server.options, answers=kinds.pop())
    gc.collect()
    assert len(alive) <= 1


def test_the_garbage_collector_is_left_alone():
    def sample(count):
        seen.append((gc.get_threshold(), gc.isenabled(), gc.callbacks[:]))
        return ["7"] * count

    seen = []
    sample(1)
    in_a_loop(FIGS, sample=sample)
    assert seen[0] == seen[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": None}, "model= or models="),
        ({"sample": sevens}, "not both"),
        ({"polcy": "vote"}, "is it 'policy'"),
        ({"api_key": "k"}, "OPENAI_API_KEY"),
        ({"n": 3}, "sets each request's 'n'"),
        ({"response_format": dict}, "plain JSON"),
        ({"temperature": "hot"}, "temperature="),
        ({"max_tokens": 0}, "at least 1"),
        ({"deadline": 0}, "number of seconds"),
        ({"paths": 0}, "paths="),
        ({"client": "mine"}, "OpenAI or AsyncOpenAI"),
        ({"policy": "nothing"}, "no policy"),
        ({"question": " "}, "blank"),
        ({"model": None, "sample": sevens}, "base_url= needs the name"),
        ({"model": None, "base_url": None, "sample": sevens, "top_p": 1}, "no 'top_p'"),
        ({"model": None, "base_url": None, "sample": sevens, "policy": "full"}, "cannot verify"),
        ({"model": None, "base_url": None, "sample": lambda count: None}, "a list of paths"),
        ({"model": None, "base_url": None, "sample": lambda count: [object()]}, "is a string"),
    ],
)
def test_a_mistake_is_named_before_any_call(server, options, message):
    with pytest.raises(InputError, match=message):
        ask(**{"question": FIGS} | server.options | options)
    assert not server.bodies


def test_the_command_line_prints_one_line_and_loads_nothing_heavy(server):
    program = (
        "import sys; from answer_calib.cli.main import main; status = main(sys.argv[1:]); "
        "from answer_calib import ask; ask('?', sample=lambda _: '7')._repr_html_(); "
        "assert not {'pandas', 'torch'} & set(sys.modules); sys.exit(status)"
    )
    flags = [
        "--model",
        "m",
        "--base-url",
        server.url,
        "--system",
        "Be brief.",
        "--policy",
        "lead:2",
    ]
    done = subprocess.run(
        [sys.executable, "-c", program, "ask", "-", *flags],
        input="\ufeffWhat is 3 + 4, in €?\r\n".encode(),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    assert (done.returncode, done.stderr) == (0, b"")
    line = json.loads(done.stdout)
    assert [line[k] for k in ("answer", "text", "calls")] == ["7", "The answer is 7.", 2]
    said = [message["content"] for message in server.bodies[0]["messages"]]
    assert said == ["Be brief.", "What is 3 + 4, in €?"]


def test_a_mistake_on_the_command_line_names_the_flag(cli):
    result = cli("ask", FIGS, "--model", "m", "--deadline", "-1")
    assert result.code == 2 and "--deadline is a number of seconds" in result.err
