"""The three commands in turn: record traffic, fit on it with no labels, and serve the fit."""

import json
import random
from dataclasses import replace
from itertools import cycle

import pytest
from fake_server import generated
from test_serve import TOOLS, chat, failing, poet, proxy, replying, right, two_models, until

from answer_calib import compare, fit, load, load_policy, save_policy
from answer_calib.commands.audits import DriftTest

SETTINGS = [{"temperature": 0, "seed": 1234}, {}, {"temperature": 1, "user": "ann", "top_p": 0.5}]


def unsure(number, seed):
    """Guesses at one question in eight, and is right on the rest."""
    return f"The answer is {number + 5 + (seed % 1000 if number % 8 == 0 else 0)}."


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traffic")
    with two_models() as pair:
        pair.traffic, pair.policy = folder / "traffic.jsonl", folder / "policy.json"
        pair.small.respond = replying(unsure)
        with proxy(models=pair.models, record=pair.traffic) as client:
            for number, settings in zip([*range(150), *range(10)], cycle(SETTINGS)):
                client.ask(chat(number), max_tokens=50, **settings)
            client.ask(chat(system="Subtract."), max_tokens=50)
            client.ask(max_tokens=9)
            client.ask(model="direct/small")
            client.ask(n=2)
        save_policy(fit(pair.traffic, match="large", max_error=0.1), pair.policy)
        yield pair


@pytest.fixture
def pair(fitted, monkeypatch):
    monkeypatch.delenv("ANSWER_CALIB_SERVE_KEY", raising=False)
    fitted.small.respond, fitted.large.respond = replying(unsure), right
    fitted.small.bodies.clear()
    fitted.large.bodies.clear()
    fitted.given = {"models": fitted.models, "policy": fitted.policy}
    return fitted


def test_the_fit_covers_the_same_clients_and_costs_less(pair):
    with proxy(**pair.given, audit=0) as client:
        asked = zip(range(200, 216), cycle(SETTINGS))
        facts = [client.ask(chat(n), max_tokens=50, **more).answer_calib for n, more in asked]
    assert all(each["accepted"] for each in facts)
    assert sum(each["answer"] == str(n) for n, each in enumerate(facts, 205)) >= 14
    assert sum(each["cost"] for each in facts) < 0.5 * 16 * 60 * 50 / 1e6


def test_what_the_fit_does_not_cover_goes_once_to_the_matched_model(pair):
    with proxy(**pair.given, audit=1) as client:
        for sent, why in [
            ({"messages": chat(system="Subtract."), "max_tokens": 50}, "another prompt"),
            ({"tools": TOOLS, "max_tokens": 50}, "tools"),
            ({}, "max_tokens"),
        ]:
            facts = client.ask(**sent).answer_calib
            assert (facts["route"], facts["calls"], facts["answer"]) == ("uncovered", 1, "7")
            assert why in facts["why_not"]
            assert pair.large.bodies.pop() == {"model": "large", "messages": chat()} | sent
    assert not pair.small.bodies + pair.large.bodies


@pytest.mark.parametrize("small", [failing(500), poet])
def test_the_matched_model_stands_in_for_a_cheap_one_with_no_answer(pair, small):
    pair.small.respond = small
    with proxy(**pair.given, audit=0) as client:
        facts = client.ask(max_tokens=50).answer_calib
    assert (facts["answer"], facts["model"], generated(pair.large.bodies)) == ("7", "large", 1)


def test_a_policy_for_a_budget_keeps_to_it_when_it_is_unsure(pair):
    labelled = [
        question.model_copy(update={"gold": question.paths[0].text.split()[-1].strip(".")})
        for question in load(pair.traffic)
    ]
    policy = fit(labelled, dollars=0.0001, max_error=0.01, columns={"gold": "gold"})
    with proxy(models=pair.models, policy=policy) as client:
        facts = client.ask(chat(8), max_tokens=50).answer_calib
    assert (facts["route"], facts["accepted"], pair.large.bodies) == ("policy", False, [])


def test_a_refit_uses_only_the_audited_requests(pair, out, caplog, undrawn):
    out.write_text(pair.traffic.read_text() + '{"format_version": 1, "id": "torn", "pa')
    with proxy(**pair.given, record=out, audit=0) as client:
        for number in range(0, 160, 8):  # on which the policy draws the most
            client.ask(chat(number), max_tokens=50)
    assert len([*load(out)]) == 182
    save_policy(fit(out, match="large", max_error=0.1), again := out.with_name("policy.json"))
    assert json.loads(again.read_text()) == json.loads(pair.policy.read_text())
    assert "Used 160 of 182 recorded requests: 20 were not audited, and 2 have" in caplog.text
    compare(out, report := out.with_name("report"))
    assert "Used 160 of 182" in (report / "report.html").read_text()
    assert (report / "dollars.csv").exists()


def picture(number):
    image = {"type": "image_url", "image_url": {"url": f"data:,{number}"}}
    return [{"role": "user", "content": [{"type": "text", "text": "How many figs?"}, image]}]


def follow_up(number):
    turns = [{"role": "assistant", "content": "Noted."}, {"role": "user", "content": "So?"}]
    return chat(number) + turns


@pytest.mark.parametrize("messages", [picture, follow_up])
def test_requests_with_one_text_count_apart_and_share_out_the_two_rules(pair, out, messages):
    pair.small.respond = right
    with proxy(models=pair.models, record=out) as client:
        for number in range(24):
            client.ask(messages(number))
    policy = fit(out, match="large", max_error=0.3)
    assert "small" in policy.models and not policy.notes
    alone = fit([*load(out)][:3], match="large").rules[0]
    halves = replace(policy, rules=(policy.rules[0], alone), dearer_share=0.5)
    with proxy(models=pair.models, policy=halves, audit=0) as client:
        asked = {client.ask(messages(n)).answer_calib["model"] for n in range(12)}
    assert asked == {"small", "large"}


def test_a_fit_says_what_replies_with_no_tool_call_will_cost(pair, out, caplog):
    call = {"id": "1", "type": "function", "function": {"name": "buy", "arguments": "{}"}}
    pair.small.respond = pair.large.respond = replying(
        lambda number, _: {"tool_calls": [call]} if number % 4 else "Which figs?"
    )
    with proxy(models=pair.models, record=out) as client:
        for number in range(24):
            client.ask(chat(number), tools=TOOLS)
    fit(out, match="large", max_error=0.3)
    assert "On 25% of the questions the models call no tool" in caplog.text


def test_a_match_policy_is_audited_on_one_request_in_fifty(pair, monkeypatch):
    draws = iter([0.019, 0.021])
    monkeypatch.setattr(random.SystemRandom, "random", lambda _: next(draws))
    with proxy(**pair.given) as client:
        for number in (1, 2):
            client.ask(chat(number), max_tokens=50)
    assert [body["messages"] for body in pair.large.bodies] == [chat(1)]


def test_after_drift_the_matched_model_answers_and_the_reply_says_so(pair, caplog):
    assert load_policy(pair.policy).match == "large"
    with proxy(**pair.given, audit=1) as client:

        def audited(number):
            before = client.metric("audits_total")
            facts = client.ask(chat(number), max_tokens=50).answer_calib
            until(lambda: facts["route"] == "drift" or client.metric("audits_total") > before)
            return facts

        assert all(audited(number)["accepted"] for number in range(1, 8))
        pair.small.respond = replying(lambda *_: "The answer is 0.")
        *_, facts = (audited(number) for number in range(1, 12))
        assert (facts["answer"], facts["model"], facts["calls"]) == ("16", "large", 1)
        assert "drift" in facts["why_not"] and client.metric("drift") == 1
    assert caplog.text.count("drift: ") == 1


def audits_to_alarm(rates, seed):
    chance, test = random.Random(seed), DriftTest(0.05)
    for rate in rates:
        if test.alarms(chance.random() < rate):
            return test.audits
    return None


def test_a_model_right_at_its_limit_hardly_ever_raises_the_alarm():
    assert sum(audits_to_alarm([0.05] * 500, seed) is not None for seed in range(200)) <= 2


@pytest.mark.parametrize("steady", [0, 5000])
def test_a_drift_is_caught_soon_however_late_it_starts(steady):
    for seed in range(10):
        assert steady < audits_to_alarm([0.03] * steady + [0.36] * 100, seed) < steady + 100
