"""Tools and Pydantic classes, against a server."""

import asyncio
import json
from itertools import cycle

import pytest
from fake_server import generated, serving
from pydantic import BaseModel, Field, model_validator

from answer_calib import InputError, ask, ask_async, calibrate, load, run

pytest.importorskip("openai")

TOOLS = [{"type": "function", "function": {"name": "sell", "parameters": {"type": "object"}}}]
AS_ASKED = {"model": "m", "prompt": "as_given", "baseline": False, "policy": "vote", "paths": 3}


def calling(name, call_id, content=None):
    function = {"name": name, "arguments": '{"shares": 3}'}
    call = {"id": call_id, "type": "function", "function": function}
    return {"role": "assistant", "content": content, "refusal": None, "tool_calls": [call]}


def replying(*messages):
    said = cycle({"content": m} if isinstance(m, str) else m for m in messages)

    def respond(body):
        chosen = [next(said) for _ in range(body.get("n", 1))]
        reasons = ["tool_calls" if "tool_calls" in message else "stop" for message in chosen]
        pairs = zip(chosen, reasons, strict=True)
        return {"choices": [{"message": m, "finish_reason": reason} for m, reason in pairs]}

    return serving(respond)


def test_ask_votes_on_calls_and_gives_the_message_unchanged():
    sent = [calling("buy", "a", "Buying 3."), calling("sell", "b") | {"reasoning_content": "Hm."}]
    with replying(*sent, *[calling("sell", "c")] * 3) as server:
        decision = ask("Sell 3.", model="m", base_url=server.url, tools=TOOLS)
    assert decision.value == [{"name": "sell", "arguments": {"shares": 3}}]
    assert (decision.calls, decision.accepted, decision.message) == (5, True, sent[1])


def test_with_tools_on_offer_no_call_is_an_answer():
    with replying("<think>Hm.</think> Which 3 shares?\n", "You have 2.") as server:
        decision = ask("Sell 3.", model="m", base_url=server.url, tools=TOOLS)
    assert (decision.answer, decision.calls, decision.accepted) == ("[]", 3, True)
    assert decision.message["content"] == "<think>Hm.</think> Which 3 shares?\n"


def test_a_run_keeps_the_calls_and_pays_for_them_once(tmp_path):
    options = AS_ASKED | {"out": tmp_path / "pool.jsonl", "extra_body": {"tools": TOOLS}}
    with replying(calling("sell", "a")) as server:
        for _ in range(2):
            run(["Sell 3."], base_url=server.url, **options)
    [question] = load(options["out"])
    assert generated(server.bodies) == 3 and question.provenance["answers"] == "tool"
    assert calibrate(question).message["tool_calls"] == calling("sell", "a")["tool_calls"]


class Invoice(BaseModel):
    po: str | None
    net: int
    gross: int

    @model_validator(mode="after")
    def tax_is_not_negative(self):
        if self.gross < self.net:
            raise ValueError("gross is below net")
        return self


def invoice(net, gross, po=None):
    return json.dumps({"po": po, "net": net, "gross": gross})


@pytest.mark.parametrize("kind", [None, "json", "json:net", "fields", "fields:net"])
def test_a_class_is_sent_as_a_schema_and_gives_an_instance(kind):
    with replying(invoice(9, 1), invoice("many", 6), "Sorry.", *[invoice(5, 6)] * 7) as server:
        options = {"response_format": Invoice, "answers": kind, "policy": "vote"}
        decision = ask("Read it.", model="m", base_url=server.url, **options)
    assert (decision.value, decision.confidence) == (Invoice(po=None, net=5, gross=6), 0.7)
    sent = server.bodies[0]["response_format"]
    assert sent["json_schema"]["schema"]["required"] == ["po", "net", "gross"]
    assert decision.provenance["extra_body"]["response_format"] == sent


def test_equal_instances_vote_together_under_their_aliases():
    class Order(BaseModel):
        po_number: str | None = Field(alias="poNumber")
        total: float
        currency: str = "USD"

    ends = ['"18"', '18.0, "currency": "USD"', '18, "unasked": 1']
    with replying(*[f'{{"poNumber": null, "total": {end}}}' for end in ends]) as server:
        options = {"model": "m", "base_url": server.url, "response_format": Order}
        decision = asyncio.run(ask_async("Read it.", **options))
    assert (decision.value, decision.n) == (Order(poNumber=None, total=18), (3, 3, 3))


def test_winners_that_do_not_validate_together_are_not_accepted():
    replies = [invoice(5, 6), invoice(5, 7), invoice(5, 8), invoice(1, 4), invoice(2, 4)]
    replies += [invoice(3, 4), *[invoice(5, 9)] * 2, *[invoice(4, 4)] * 2]
    options = {"response_format": Invoice, "answers": "fields", "policy": "vote"}
    decision = ask("Read it.", sample=lambda count: replies, **options)
    assert (decision.answer, decision.value) == ('{"gross": 4, "net": 5, "po": null}', None)
    assert "do not validate" in decision.why_not


def test_a_pool_remembers_what_did_not_validate_and_another_class_buys_new_replies(tmp_path):
    class Other(BaseModel):
        net: int

    options = AS_ASKED | {"out": tmp_path / "pool.jsonl", "answers": "fields"}
    with replying(invoice(9, 1), invoice(9, 1), invoice(5, 6)) as server:
        options["base_url"] = server.url
        planned = run(["Read it."], response_format=Invoice, dry_run=True, **options)
        for _ in range(2):
            [question] = run(["Read it."], response_format=Invoice, **options).questions
        assert run(["Read it."], response_format=Other, dry_run=True, **options).forecast.calls[0]
    assert planned.forecast.calls == (3, 3) and generated(server.bodies) == 3
    assert calibrate(question).value["net"] == 5


def test_a_field_that_no_reply_has_is_an_error_after_the_first_round(tmp_path):
    with replying(invoice(5, 6)) as server:
        options = {"base_url": server.url, "answers": "json:total"}
        with pytest.raises(InputError, match="field 'total'; they have gross, net, po"):
            ask("Read it.", model="m", **options)
        assert generated(server.bodies) == 3
        with pytest.raises(InputError, match="no reply has the field 'total'"):
            run([*"abcdefghij"], out=tmp_path / "p.jsonl", concurrency=1, **AS_ASKED, **options)
        assert generated(server.bodies) < 20


def test_a_server_that_ignores_the_class_is_an_error_after_the_first_round():
    with replying('{"po": null, "net": 5, "total": 6}') as server:
        with pytest.raises(InputError, match="field 'gross'; they have net, po, total"):
            ask("Read it.", model="m", base_url=server.url, response_format=Invoice)
        assert generated(server.bodies) == 3
