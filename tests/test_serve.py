"""`serve`, as its clients meet it: the real OpenAI client, against models on loopback."""

import json
import logging
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import httpx2
import openai
import pytest
from fake_server import completion, generated, serving
from prometheus_client.parser import text_string_to_metric_families

from answer_calib import InputError, load, serve

TLS = httpx2.create_ssl_context()  # which each client would otherwise spend 20 ms on
TOOLS = [{"type": "function", "function": {"name": "buy", "parameters": {"type": "object"}}}]


def chat(number=2, system="Add."):
    asked = f"Ann has {number} figs and gets 5. How many has Ann now?"
    return [{"role": "system", "content": system}, {"role": "user", "content": asked}]


def replying(write):
    """A model whose message, or text, is `write(the question's first number, the seed)`."""

    def respond(body):
        number = int(re.findall(r"\d+", str(body["messages"][-1]["content"]) + " 0")[0])
        reply = completion(body | {"messages": [{"content": "0 0"}]})
        for i, choice in enumerate(reply["choices"]):
            said = write(number, body.get("seed", 0) + i)
            choice["message"] = said if isinstance(said, dict) else {"content": said}
            choice["finish_reason"] = "tool_calls" if "tool_calls" in choice["message"] else "stop"
        return reply

    return respond


right = replying(lambda number, seed: f"Try {seed}. The answer is {number + 5}.")
poet = replying(lambda *_: "Roses are red.")


def failing(status, **error):
    return lambda body: (status, {"error": {"message": "It broke."} | error})


class Held:
    """A model that answers only when it is released."""

    def __init__(self, respond=right):
        self.respond, self.asked, self.release = respond, threading.Event(), threading.Event()

    def __call__(self, body):
        self.asked.set()
        self.release.wait(30)
        return self.respond(body)


def until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("it never happened")


class Client:
    def __init__(self, url, key="the client's own key"):
        self.url, self.http = url, httpx2.Client(base_url=url[:-3], verify=TLS, timeout=30)
        self.openai = openai.OpenAI(base_url=url, api_key=key, http_client=self.http, max_retries=0)

    def ask(self, messages=None, model="gpt-4o", **settings):
        create = self.openai.chat.completions.create
        return create(model=model, messages=messages or chat(), **settings)

    def post(self, headers=None, **body):
        body = {"model": "m", "messages": chat()} | body
        return self.http.post("/v1/chat/completions", json=body, headers=headers)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == f"answer_calib_{name}" and labels.items() <= sample.labels.items()
        )


@contextmanager
def proxy(**options):
    with serve(port=0, **options) as url, (client := Client(url)).http:
        yield client


@contextmanager
def two_models():
    with serving(right) as small, serving(right) as large:
        models = {
            "small": {"base_url": small.url, "paths": 3, "price": {"input": 1, "output": 1}},
            "large": {"base_url": large.url, "paths": 1, "price": {"input": 50, "output": 50}},
        }
        yield SimpleNamespace(small=small, large=large, models=models)


@pytest.fixture(autouse=True)
def no_key(monkeypatch):
    monkeypatch.delenv("ANSWER_CALIB_SERVE_KEY", raising=False)


@pytest.fixture
def pair():
    with two_models() as both:
        yield both


@pytest.fixture
def model():
    with serving(right) as server:
        server.given = {"model": "m", "base_url": server.url}
        yield server


@pytest.fixture
def client(model):
    with proxy(**model.given) as client:
        yield client


# The chat API


def test_a_reply_is_a_completion_with_the_vote_and_the_usage_of_every_call(model, client):
    totals = iter([8, 7, 7, 7, 7])
    model.respond = replying(lambda *_: f"The answer is {next(totals)}.")
    reply = client.ask()
    openai.types.chat.ChatCompletion.model_validate(reply.model_dump())
    assert reply.choices[0].message.content == "The answer is 7."
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (100, 50)
    assert reply.usage.total_tokens == 150
    expected = {"answer": "7", "confidence": 0.8, "accepted": True, "calls": 5, "cost": None}
    assert expected.items() <= reply.answer_calib.items()
    assert reply.usage.answer_calib == reply.answer_calib


def test_the_request_passes_through_and_the_message_comes_back_unchanged(model, client):
    message = {"role": "assistant", "content": ' <think>Hm.</think>\n{"answer": 7}\n', "extra": [1]}
    model.respond = replying(lambda *_: message)
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    parts = [{"type": "text", "text": "How many?"}, image]
    earlier = [*chat(), {"role": "assistant", "content": "7"}]
    sent = {"messages": [*earlier, {"role": "user", "content": parts}], "stop": ["END"]}
    sent |= {"response_format": {"type": "json_object"}, "guided_regex": ".*"}
    for limit in ("max_tokens", "max_completion_tokens"):
        reply = client.post(**sent, **{limit: 40}).json()
        assert (sent | {limit: 40}).items() <= model.bodies[-1].items()
        assert reply["choices"][0]["message"] == message
        assert reply["answer_calib"]["accepted"]


def buying(_, seed):
    call = {"name": "buy", "arguments": '{"shares":  3}'}
    calls = [{"id": f"call_{seed}", "type": "function", "function": call}]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def test_tool_calls_are_voted_on_and_come_back_whole_or_streamed(model, client):
    model.respond = replying(buying)
    whole = client.ask(tools=TOOLS)
    with client.openai.chat.completions.stream(model="m", messages=chat(), tools=TOOLS) as stream:
        streamed = stream.get_final_completion()
    assert whole.answer_calib["accepted"]
    for reply, body in zip((whole, streamed), model.bodies, strict=True):
        [call] = reply.choices[0].message.tool_calls
        assert (call.id, call.function.arguments) == (f"call_{body['seed']}", '{"shares":  3}')
        assert (body["tools"], reply.choices[0].finish_reason) == (TOOLS, "tool_calls")


def test_a_stream_is_kept_alive_and_then_has_the_reply_and_its_usage(model, client, monkeypatch):
    monkeypatch.setattr("answer_calib.commands.server.KEEP_ALIVE", 0.01)
    model.respond = held = Held()
    stream = client.ask(stream=True, stream_options={"include_usage": True})
    assert [next(stream).choices[0].delta.to_dict() for _ in range(3)] == [{}] * 3
    held.release.set()
    *_, said, ending, usage = stream
    assert said.choices[0].delta.role == "assistant"
    assert said.choices[0].delta.content.endswith("The answer is 7.")
    assert (ending.choices[0].finish_reason, ending.answer_calib["answer"]) == ("stop", "7")
    assert (usage.choices, usage.usage.answer_calib["calls"]) == ([], 3)
    assert "stream" not in model.bodies[0]


def test_a_stream_fails_with_its_status_or_later_with_a_chunk(model, client, monkeypatch):
    monkeypatch.setattr("answer_calib.commands.server.KEEP_ALIVE", 30)
    model.respond = failing(400)
    with pytest.raises(openai.BadRequestError):
        client.ask(stream=True)
    monkeypatch.setattr("answer_calib.commands.server.KEEP_ALIVE", 0.01)
    model.respond = held = Held(failing(400))
    stream = client.ask(stream=True)
    held.release.set()
    with pytest.raises(openai.APIError, match="It broke"):
        list(stream)


def test_models_health_and_a_404_that_explains(client):
    assert [each.id for each in client.openai.models.list()] == ["answer_calib", "direct/m"]
    assert client.http.get("/health").json()["status"] == "ok"
    with pytest.raises(openai.NotFoundError, match=r"/v1/chat/completions.*openai-api/"):
        client.openai.responses.create(model="m", input="Hi")
    with pytest.raises(openai.NotFoundError, match="no such model"):
        client.ask(model="direct/other")


@pytest.mark.parametrize(
    "body",
    [
        *(b"", b"{", b"[]", b"\xff", b"[" * 9999, b"{}", b'{"messages": []}'),
        *(b'{"messages": "Hi"}', b'{"messages": [{"content": "\\ud800"}]}'),
        b'{"messages": [{}], "top_p": NaN}',
    ],
    ids=range(10),
)
def test_a_malformed_body_is_a_400_in_openais_shape(body, shared_client):
    response = shared_client.http.post("/v1/chat/completions", content=body)
    assert response.status_code == 400
    assert set(response.json()["error"]) == {"message", "type", "param", "code"}


@pytest.fixture(scope="module")
def shared_client():
    with serving(right) as server, proxy(model="m", base_url=server.url) as client:
        yield client


def test_an_upstream_error_has_an_honest_status_and_no_secret(model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-the-upstream-key")
    statuses = {400: 400, 413: 413, 401: 502, 404: 502, 429: 429, 500: 502, 503: 503}
    with proxy(**model.given) as client:
        client.openai.max_retries = 2
        for upstream, expected in statuses.items():
            model.respond = failing(upstream, message=f"{key} at {model.url}", code="why")
            model.bodies.clear()
            with pytest.raises(openai.APIStatusError) as raised:
                client.ask()
            assert (raised.value.status_code, raised.value.code) == (expected, "why")
            assert not re.search(f"{key}|127.0.0.1|{model.server_port}", raised.value.response.text)
            assert len(model.bodies) == (6 if upstream >= 429 else 2)
        assert client.metric("requests_total") == len(statuses)


def test_a_model_that_times_out_is_a_504(pair, monkeypatch):
    monkeypatch.setattr("answer_calib.llm.calls.ReplyLost.retries", 0)
    pair.large.respond, pair.models["large"]["timeout"] = (held := Held()), 0.05
    with proxy(models=pair.models) as client:
        assert client.post().status_code == 504
    held.release.set()


def test_a_request_that_the_policy_refuses_is_not_audited(model, caplog):
    with proxy(**model.given, audit=1) as client:
        facts = client.ask([*chat(), {"role": "assistant", "content": "It is"}]).answer_calib
    assert facts["route"] == "uncovered" and "not audited" not in caplog.text


@pytest.mark.parametrize("sent", [{"choices": [{"text": "7"}]}, {"choices": []}, "<html>", [1]])
def test_a_reply_that_is_no_chat_completion_is_a_502(model, client, sent):
    model.respond = lambda _: sent
    assert client.post(model="direct/m").status_code == 502


def test_a_broken_connection_is_tried_again_and_a_dead_model_is_passed_over(pair):
    breaks = iter([True])
    pair.large.respond = lambda body: None if next(breaks, False) else right(body)
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        pair.models["small"]["base_url"] = f"http://127.0.0.1:{dead.getsockname()[1]}/v1"
        with proxy(models=pair.models, policy="lead") as client:
            facts = client.ask().answer_calib
    assert (facts["answer"], facts["model"], len(pair.large.bodies)) == ("7", "large", 2)


def test_no_request_is_lost_when_calls_fail(model, client):
    calls = iter(range(10**6))
    model.respond = lambda body: (failing(500) if next(calls) % 10 == 0 else right)(body)
    with ThreadPoolExecutor(20) as clients:
        replies = [*clients.map(lambda number: client.ask(chat(number)), range(60))]
    assert [int(reply.answer_calib["answer"]) for reply in replies] == [*range(5, 65)]


# Sampling, and the routes


def test_a_clients_temperature_and_seed_make_no_copies(model, client):
    for _ in range(2):
        reply = client.ask(temperature=0, seed=1234, top_p=0, extra_body={"top_k": 1})
        assert (reply.answer_calib["calls"], reply.answer_calib["accepted"]) == (3, True)
    first, second = model.bodies
    assert first["temperature"] == 0.7 and not {"top_p", "top_k"} & {*first}
    assert first["seed"] != second["seed"]


@pytest.mark.parametrize(
    ("sent", "route", "name"),
    [
        ({"n": 2}, "uncovered", "large"),
        ({"messages": [*chat(), {"role": "assistant", "content": "7"}]}, "uncovered", "large"),
        ({"model": "direct/small"}, "direct", "small"),
    ],
)
def test_some_requests_go_once_as_they_are(pair, sent, route, name):
    with proxy(models=pair.models, policy="lead") as client:
        reply = client.post(**sent, temperature=0, seed=5).json()
    [body] = pair.small.bodies + pair.large.bodies
    assert body == {"messages": chat(), "temperature": 0, "seed": 5} | sent | {"model": name}
    assert [choice["index"] for choice in reply["choices"]] == [*range(sent.get("n", 1))]
    facts = reply["answer_calib"]
    assert (facts["route"], facts["model"], facts["accepted"]) == (route, name, False)
    assert facts["why_not"] and facts["cost"] > 0


def test_a_named_policy_has_the_paths_of_the_models_file(pair):
    pair.models["small"]["paths"] = 12
    with proxy(models=pair.models, policy="vote") as client:
        assert client.ask().answer_calib["calls"] == 13


def test_an_open_ended_reply_comes_from_the_last_model(pair):
    pair.small.respond, pair.large.respond = poet, replying(lambda *_: "Violets are blue.")
    with proxy(models=pair.models, policy="lead") as client:
        reply = client.ask(temperature=0)
    assert reply.choices[0].message.content == "Violets are blue."
    assert (len(pair.small.bodies), [b["temperature"] for b in pair.large.bodies]) == (1, [0])
    assert reply.answer_calib["why_not"] == "No path gives an answer."
    assert reply.answer_calib["cost"] == pytest.approx((80 + 60 * 50) / 1e6)


def test_the_last_model_stands_in_for_a_cheap_answer_that_is_not_accepted(pair):
    pair.small.respond = replying(lambda _, seed: f"The answer is {seed}.")
    with proxy(models=pair.models, policy="vote") as client:
        facts = client.ask().answer_calib
    assert (facts["answer"], facts["route"], facts["calls"]) == ("7", "fallback", 4)


def test_text_in_place_of_a_tool_call_comes_from_the_last_model(pair):
    pair.small.respond = replying(lambda *_: "The answer is 0.")
    with proxy(models=pair.models, policy="lead") as client:
        reply = client.ask(tools=TOOLS)
    assert reply.choices[0].message.content.endswith("The answer is 7.")
    assert (reply.answer_calib["route"], reply.answer_calib["accepted"]) == ("fallback", False)


def test_a_setting_that_asks_for_nothing_does_not_overrule_the_models_file(pair):
    pair.models["small"] |= {"logprobs": True, "presence_penalty": 1}
    with proxy(models=pair.models, policy="lead") as client:
        client.ask(logprobs=False, presence_penalty=0, tools=[], parallel_tool_calls=False)
    [body] = pair.small.bodies
    assert (body["logprobs"], body["presence_penalty"], body.get("tools")) == (True, 1, None)
    assert body["parallel_tool_calls"] is False


def test_with_one_model_an_open_ended_reply_takes_one_request(model, client):
    model.respond = poet
    assert client.ask().choices[0].message.content == "Roses are red."
    assert len(model.bodies) == 1


def test_if_the_last_model_is_down_the_best_answer_so_far_is_not_accepted(pair):
    totals = iter([7, 8, 7])
    pair.small.respond = replying(lambda *_: f"The answer is {next(totals)}.")
    pair.large.respond = failing(500, message=f"No route to {pair.large.url}")
    with proxy(models=pair.models, policy="lead") as client:
        facts = client.ask().answer_calib
    assert (facts["answer"], facts["model"], facts["accepted"]) == ("7", "small", False)
    assert "127.0.0.1" not in facts["why_not"]


# Recording


def test_while_recording_the_client_waits_only_for_the_last_model(pair, out):
    pair.small.respond = held = Held()
    with proxy(models=pair.models, record=out) as client:
        reply = client.ask(temperature=0, seed=1)
        held.release.set()
    assert (reply.model, reply.answer_calib["calls"]) == ("large", 1)
    [line] = load(out)
    assert (line.id, line.messages) == (reply.id, chat())
    assert Counter(path.model for path in line.paths) == {"large": 1, "small": 3}
    assert line.paths[0].text == reply.choices[0].message.content
    assert sum(path.cost for path in line.paths) == pytest.approx((80 + 60 * 50) / 1e6)
    assert generated(pair.large.bodies) == 1


def test_a_cheap_models_failure_is_logged_and_does_not_touch_the_client(pair, out, caplog):
    pair.small.respond = failing(500)
    with proxy(models=pair.models, record=out) as client:
        assert client.ask().answer_calib["answer"] == "7"
    assert [line.provenance["audited"] for line in load(out)] == [False]
    assert "not audited, as small gave no reply" in caplog.text


def test_the_record_is_private_and_off_by_default(model, out, monkeypatch):
    monkeypatch.chdir(out.parent)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-the-upstream-key")
    with proxy(**model.given) as client:
        client.ask()
    assert not [*out.parent.iterdir()]
    out.touch(0o644)
    with proxy(**model.given, paths=3, record=out) as client:
        client.ask(extra_body={"api_key": "a key in the body"})
    assert out.stat().st_mode & 0o777 == 0o600
    assert "figs" in out.read_text() and not re.search("key|127.0.0.1", out.read_text())


@pytest.mark.parametrize(
    ("held", "kept"),
    [(b'{"paths": ["1"]}\n{"paths": ["\xc3', 1), (b'{"paths": ["1"]}', 1), (b'{"forma', 0)],
)
def test_a_torn_record_is_mended_and_added_to(model, out, held, kept):
    out.write_bytes(held)
    with proxy(**model.given, record=out, audit=0) as client:
        client.ask()
        assert len([json.loads(line) for line in out.read_text().splitlines()]) == kept + 1


@pytest.mark.parametrize("held", ["[small]\npaths = 3", '{"paths": 3}', '{\n "paths": 3\n}'])
def test_a_file_that_is_not_a_pool_is_left_alone(model, out, held):
    out.write_text(held)
    with pytest.raises(InputError, match="not a pool file"), proxy(**model.given, record=out):
        pass
    assert out.read_text() == held


def test_audits_are_bounded_counted_and_dropped_at_the_end(pair, out, monkeypatch):
    monkeypatch.setattr("answer_calib.commands.audits.MOST_AUDITS", 2)
    monkeypatch.setattr("answer_calib.commands.audits.AUDIT_GRACE", 0.01)
    pair.small.respond = held = Held()
    with proxy(models=pair.models, record=out) as client:
        for number in range(5):
            client.ask(chat(number))
        assert client.metric("audits_total", outcome="dropped") == 3
    held.release.set()
    assert [line.provenance["audited"] for line in load(out)] == [False] * 5


# Safety


def test_another_address_needs_a_key(cli, model, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it would listen"))
    for host in ("0.0.0.0", "::", ""):
        result = cli("serve", "--model", "m", "--base-url", model.url, "--host", host)
        assert result.code == 2 and "ANSWER_CALIB_SERVE_KEY" in result.err


def test_what_would_fail_every_request_is_refused_at_the_start(cli, model, tmp_path):
    given = ["--model", "m", "--base-url", model.url, "--port", 0]
    for flags, cause in [
        ([], "--models"),
        (["--model", "owner/name"], "no base URL"),
        ([*given, "--audit", 2], "from 0 to 1"),
        ([*given, "--answers", "haiku"], "haiku"),
        ([*given, "--record", tmp_path / "traffic.jsonl.gz"], "plain file"),
        ([*given, "--port", model.server_port], "cannot listen"),
    ]:
        result = cli("serve", *flags)
        assert result.code == 2 and cause in result.err


def test_clients_must_send_the_key_if_it_is_set(model, monkeypatch):
    monkeypatch.setenv("ANSWER_CALIB_SERVE_KEY", "open sesame")
    with proxy(**model.given) as client:
        with pytest.raises(openai.AuthenticationError):
            client.ask()
        pages = ("/health", "/metrics", "/v1/models")
        assert [client.http.get(page).status_code for page in pages] == [200, 401, 401]
        assert not model.bodies
        assert Client(client.url, "open sesame").ask().answer_calib["accepted"]
    assert "sesame" not in str([dict(headers) for _, headers in model.heads])


def test_each_model_gets_its_own_key_and_no_other(pair, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for OpenAI")
    monkeypatch.setenv("LARGE_KEY", "for large")
    pair.models["large"] |= {"api_key_env": "LARGE_KEY", "base_url": f"{pair.large.url}?v=1"}
    pair.models["gated"] = {"base_url": pair.small.url.replace("//", "//ann:figs@"), "paths": 1}
    with proxy(models=pair.models, policy="vote") as client:
        client.ask()
    assert {*pair.small.keys} == {None, "Basic YW5uOmZpZ3M="}
    assert pair.large.keys == ["Bearer for large"]
    assert pair.large.heads[0][0] == "/v1/chat/completions?v=1"
    monkeypatch.delenv("LARGE_KEY")
    with pytest.raises(InputError, match="LARGE_KEY"), proxy(models=pair.models):
        pass


def test_a_web_page_cannot_use_the_keyless_port(model, client):
    for headers in ({"Origin": "https://shop.example"}, {"Host": "shop.example:8400"}):
        assert client.post(headers).status_code == 403
    assert not model.bodies


def test_no_field_or_header_chooses_an_upstream_or_is_forwarded(model, client):
    with serving() as other:
        fields = dict.fromkeys(["base_url", "api_base", "client", "verifier", "policy"], other.url)
        fields |= {"extra_body": {"api_base": other.url}, "models": {"m": {"base_url": other.url}}}
        headers = {"X-Base-Url": other.url, "Authorization": "Bearer theirs"}
        for name in (other.url, "direct/m"):
            reply = client.post(headers, model=name, **fields).json()
            assert reply["answer_calib"]["ignored"] == sorted(fields)
    seen = str([model.bodies, [dict(headers) for _, headers in model.heads]])
    assert not other.bodies and other.url not in seen and "theirs" not in seen


def test_the_limits_are_413_and_429(model):
    model.respond = held = Held()
    with proxy(**model.given, max_requests=1, max_bytes=1000) as client:
        assert client.post(user="x" * 1000).status_code == 413
        unsized = iter([b" " * 600] * 2)
        assert client.http.post("/v1/chat/completions", content=unsized).status_code == 413
        with ThreadPoolExecutor() as threads:
            first = threads.submit(client.ask)
            held.asked.wait(30)
            with pytest.raises(openai.RateLimitError):
                client.ask()
            assert client.http.get("/health").status_code == 200
            held.release.set()
        assert first.result().answer_calib["accepted"] and client.ask().answer_calib["accepted"]


@pytest.mark.parametrize("more", [{}, {"stream": True}, {"model": "direct/m"}])
def test_a_client_that_hangs_up_cancels_its_calls(more):
    with socket.create_server(("127.0.0.1", 0)) as upstream:
        url = f"http://127.0.0.1:{upstream.getsockname()[1]}/v1"
        with proxy(model="m", base_url=url) as client:
            body = json.dumps({"messages": chat()} | more)
            head = "POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\n"
            head += f"Content-Length: {len(body)}"
            with socket.create_connection(("127.0.0.1", client.http.base_url.port)) as leaving:
                leaving.sendall(f"{head}\r\n\r\n{body}".encode())
                call, _ = upstream.accept()
                call.settimeout(30)
                assert call.recv(4) == b"POST"
            with call:
                while call.recv(4096):  # until the proxy closes it
                    pass
            until(lambda: client.metric("requests_total", status="499") == 1)


def test_sigterm_finishes_requests_and_audits(pair, out, tmp_path):
    pair.large.respond = held = Held()
    tables = (
        f'[{name}]\nbase_url = "{m["base_url"]}"\npaths = 2\n' for name, m in pair.models.items()
    )
    (file := tmp_path / "models.toml").write_text("".join(tables))
    main = "import sys; from answer_calib.cli.main import main; sys.exit(main())"
    command = [sys.executable, "-c", main, "serve", "--port=0"]
    command += ["--models", file, "--record", out]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            client = Client(re.search(r"http://127.0.0.1\S+", process.stderr.readline())[0])
            with ThreadPoolExecutor() as threads:
                reply = threads.submit(client.ask)
                held.asked.wait(30)
                process.send_signal(signal.SIGTERM)
                with pytest.raises(httpx2.TransportError):
                    until(lambda: not client.http.get("/health"))
                held.release.set()
            assert process.wait(30) == 0
        finally:
            process.kill()
        assert len(process.stderr.readlines()) == 1
    assert [(line.id, len(line.paths)) for line in load(out)] == [(reply.result().id, 4)]


# Metrics and the log


def test_the_metrics_count_requests_calls_dollars_and_disagreement(pair):
    pair.small.respond = replying(lambda *_: "The answer is 7.")
    with proxy(models=pair.models, policy="lead", audit=1) as client:
        replies = [client.ask(chat(2)), client.ask(chat(3)), client.ask(model="direct/large")]
        until(lambda: client.metric("audits_total") == 2)
        assert [reply.answer_calib["calls"] for reply in replies] == [3, 3, 1]
        assert client.metric("requests_total", route="policy", status="200") == 2
        assert client.metric("accepted_share") == pytest.approx(2 / 3)
        assert [client.metric("calls_total", model=name) for name in pair.models] == [6, 3]
        assert client.metric("dollars_total", model="large") == pytest.approx(3 * 60 * 50 / 1e6)
        assert client.metric("audited_disagreement") == 0.5


def test_a_request_has_one_log_line_with_no_prompt(model, client, caplog):
    caplog.set_level(logging.INFO, "answer_calib")
    client.ask()
    model.respond = lambda body: (400, {"error": {"message": str(body)}})
    client.post(model="figs")
    client.http.get("/figs")
    assert [message.split()[1] for message in caplog.messages] == ["200", "400", "404"]
    assert "figs" not in caplog.text


# Other clients


def test_a_langchain_chain_needs_only_the_base_url(client):
    from langchain_core.output_parsers import StrOutputParser
    from langchain_core.prompts import ChatPromptTemplate
    from langchain_openai import ChatOpenAI

    llm = ChatOpenAI(model="gpt-4o", base_url=client.url, api_key="none", temperature=0)
    prompt = ChatPromptTemplate([("user", "Ann has {figs} figs and gets 5. How many now?")])
    chain = prompt | llm | StrOutputParser()
    assert chain.invoke({"figs": 2}).endswith("The answer is 7.")
    assert "".join(chain.stream({"figs": 3})).endswith("The answer is 8.")
    usage = (prompt | llm).invoke({"figs": 4}).response_metadata["token_usage"]
    assert usage["answer_calib"]["answer"] == "9"


def test_an_inspect_eval_needs_only_the_base_url(client, tmp_path):
    script = """if True:
        import sys
        from inspect_ai import Task, eval
        from inspect_ai.dataset import Sample
        from inspect_ai.scorer import match

        samples = [Sample(f"Ann has {n} figs and gets 5.", target=str(n + 5)) for n in range(3)]
        task = Task(samples, scorer=match(numeric=True))
        [log] = eval(task, "openai/gpt-4o", sys.argv[1], display="none", temperature=0, seed=1)
        assert log.results.scores[0].metrics["accuracy"].value == 1
    """
    home = {"OPENAI_API_KEY": "none", "HOME": str(tmp_path), "XDG_DATA_HOME": str(tmp_path)}
    command = [sys.executable, "-c", script, client.url]
    subprocess.run(command, check=True, cwd=tmp_path, env=os.environ | home, timeout=300)
    assert (client.metric("requests_total"), client.metric("accepted_share")) == (3, 1)
