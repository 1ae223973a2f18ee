"""JSON, its fields and tool calls, as answers."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from replies import answers, grades

from answer_calib import (
    InputError,
    Question,
    calibrate,
    calibrate_file,
    evaluate,
    load,
    read_answer,
    write_pool,
)


def native(name, call_id="call_1", **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": call_id, "type": "function", "function": function}


def test_the_shared_cases(shared):
    lines = Path(shared, "cases", "replies.jsonl").read_text(encoding="utf-8").splitlines()
    cases = [c for c in map(json.loads, lines) if "JSON" in c["kind"] or "tool" in c["kind"]]
    assert cases
    for case in cases:
        decision = calibrate(Question(**case), answers=case.get("answers"))
        read = decision.ballot.answers
        groups = [[i for i, a in enumerate(read) if a == each] for each in decision.ballot.votes]
        assert groups == case.get("same", groups), case
        assert decision.answer in case.get("expect", [decision.answer]), case
        assert decision.answer not in case.get("expect_not", []), case


@pytest.mark.parametrize(
    "reply",
    [
        '{"b":[1.0,2],"a":"\\u00e9"}',
        '```json\n{"a": "é",\n "b": [1, 2e0]}\n```',
        '```\r\n{"a": "é", "b": [1, 2]}\r\n```',
        'Here it is: ```json {"a": "é", "b": [1, 2]}```',
        'Use {braces} as in [1]. {"a": "é", "b": [1, 2]} Done.\n[1] A source.',
        '{"a": "é", "b": [1, 2]}\nAn empty result would be {}. Sources: [3]',
        '```json\n{"a": "é", "b": [1, 2]}\n```\nIf not, it would be:\n```json\n{"a": null}\n```',
        '```json\n{"a": "e"}\n```\nWait, it has an accent: {"a": "é", "b": [1, 2]}',
        '{"a": "é", "b": [1, 2]}\n{"a": "é", "b": [1, 2]}',
        '{"a": "e"}\nThat is not right: {"a": "é", "b": [1, 2]}',
        '{"a": "draft"} No, rather {"a": "é", "b": [1, 2]}',
        "{'a': 'é', 'b': [1, 2,],}",
        '{a: "é", // the letter\n b: [1, 2] /* two */}',
        '{\n  // a note\n  "a": "é"\n  "b": [1, 2]\n}',
        "{“a”: “é”, “b”: [1, 2]}",
        '<think>{"a": 0}</think>{"a": "é", "b": [1, 2]}',
        '```python\nx = {"a": 0}\n```\n```json\n{"a": "é", "b": [1, 2]}\n```\nnot {"a": 1}',
    ],
)
def test_spellings_of_one_json_value(reply):
    assert answers(reply, kind="json") == ['{"a": "é", "b": [1, 2]}']
    assert answers(reply, kind="json:a") == ["é"] and answers(reply, kind="json:b.1") == ["2"]
    assert grades({"b": [1.0, 2], "a": "é"}, reply, kind="json") == [True]


def test_json_values_that_differ():
    texts = [
        "[1, 2]",
        "[2, 1]",
        "1",
        '"1"',
        "true",
        '{"a": 1}',
        '{"a": 1, "b": null}',
        '"A"',
        '"a"',
    ]
    texts += ["9007199254740993", "9007199254740992", '{"a": "}"}']
    assert answers(*texts, kind="json") == texts


@pytest.mark.parametrize(
    "reply",
    [
        *["It is 7.", '{"a": NaN}', '{"a": "\\ud83d"}', "[" * 5000, "[" * 5000 + "]" * 5000],
        *['{"a": 100 000}', '{"a": −5}'],
        *['{"a": 3 + 4}', '{"a": }', '{"a": [1, 2, ...]}', '{"a": 12 apples}', '{"a": [1, 2}'],
        *[
            '{"a": 1',
            '{"a": "spa',
            "{'a': 1, 'b': {'a': 2}",
            '{"a": 1}\nNo: {"',
            '{"a": true | false}',
        ],
    ],
    ids=range(17),
)
def test_what_is_not_json_abstains(reply):
    assert answers(reply, kind="json") == answers(reply, kind="json:a") == [None]


def test_a_field_is_graded_against_its_value_or_the_whole():
    paths = ['{"a": "spam"}', {"answer": "spam"}, {"answer": {"a": "spam"}}, '{"a": null}', "{}"]
    for gold in ("spam", {"a": "spam"}, '{"a": "spam"}'):
        assert grades(gold, *paths, kind="json:a") == [True, True, True, False, False]
    assert grades(7, '{"a": 7.0}', '{"a": "7"}', '{"a": 0}', kind="json:a") == [True, True, False]
    assert grades("7.50", '{"a": 7.5}', '{"a": "7.50"}', kind="json:a") == [True, True]
    assert grades("False", '{"a": false}', '{"a": true}', kind="json:a") == [True, False]
    for gold in ([1, "x"], '[1,"x"]'):
        assert grades(gold, '{"a": [1, "x"]}', '{"a": ["x", 1]}', kind="json:a") == [True, False]
    assert answers('{"a.b": 1}', '{"a": {"b": 2}}', '{"a": 3}', kind="json:a.b") == ["1", "2", None]


def test_gold_that_is_not_json_is_refused():
    with pytest.raises(InputError, match="'spam' is no answer of this kind"):
        grades("spam", '{"a": "spam"}', kind="json")


@pytest.mark.parametrize("reason", ['He said "hi" to me', r"As \(x\) is \sqrt{2}", "One.\nTwo."])
def test_a_badly_written_reason_does_not_lose_the_label(reason):
    assert answers(f'{{"reason": "{reason}", "label": "spam"}}', kind="json:label") == ["spam"]


@pytest.mark.parametrize("kind", ["auto", "json", "json:po", "json:po,n", "fields", "fields:po"])
def test_null_is_a_value(kind):
    decision = calibrate(['{"po": "PO1", "n": 1}', *['{"po": null, "n": 1}'] * 9], answers=kind)
    assert (decision.confidence, decision.accepted) == (0.9, True)
    assert decision.value is None if kind == "json:po" else decision.value["po"] is None


def test_fields_together_need_every_one():
    paths = ['{"a": 1, "b": "", "c": 1}', '{"b": "", "a": 1.0, "c": 2}', '{"a": 1}']
    assert answers(*paths, kind="json:a, b") == ['{"a": 1, "b": ""}'] * 2 + [None]
    assert grades({"a": 1, "b": "", "c": 3}, *paths, kind="json:a,b") == [True, True, False]
    assert calibrate(paths, answers="json:b").value == ""


def test_a_field_must_be_one_of_the_choices():
    paths = [json.dumps({"label": label}) for label in ("Spam", "spam", "B", "junk", None)]
    options = {"kind": "json:label", "choices": ["spam", "ham"]}
    assert answers(*paths, **options) == ["spam", "spam", "ham", None, None]
    for gold in ("ham", "B", 1, {"label": "Ham"}):
        assert grades(gold, *paths, **options) == [False, False, True, False, False]


@pytest.mark.parametrize("kind", ["json:lable", "json:label,lable", "fields:label,lable"])
def test_a_field_that_no_reply_has_is_an_error_unless_other_questions_have_it(kind, caplog):
    paths = ['{"label": "spam"}'] * 2
    with pytest.raises(InputError, match="no reply has the field 'lable'; they have label"):
        calibrate(paths, answers=kind)
    pool = [{"paths": paths}, {"paths": ['{"label": 1, "lable": 2}']}]
    assert [d.accepted for d in calibrate_file(pool, answers=kind)] == [False, True]
    assert "on 1 of the questions, no reply has" in caplog.text


@pytest.mark.parametrize(
    "free",
    [
        [{"stepByStepReasoning": "a"}, {"stepByStepReasoning": "b"}],
        [{"details": "Offers prize"}, {"details": "Free cruise"}],
        [{"confidence": 0.9}, {"confidence": 0.7}],
        [{"basis": "It offers a prize."}, {"basis": "Bait"}],
        [{"steps": ["It offers a prize."]}, {"steps": ["It is very urgent.", "So it is bait."]}],
        [{"claims": [{"ok": True, "why": "a"}]}, {"claims": [{"ok": True, "why": "b"}]}],
    ],
)
def test_free_text_does_not_split_a_vote(free):
    records = [{"label": "spam"} | each for each in free]
    paths = [*map(json.dumps, [*records, records[0] | {"label": "ham"}])]
    assert calibrate(paths).n == (2, 2, 1) and calibrate(paths).value == records[0]
    assert grades(records[1], *paths) == [True, True, False]
    assert calibrate(paths, answers="json").n == (1, 1, 1)


@pytest.mark.parametrize(
    "shape",
    [
        '{"kind": 1, "address": "%s High Street, Leeds LS1 4AB, United Kingdom"}',
        '{"kind": 1, "sql": "SELECT name, age, city FROM people WHERE age is above %s"}',
        '{"kind": 1, "reason_code": "R%s"}',
        '{"translation": "It has %s small parts.", "confidence": 0.9}',
        '{"action": "search", "query": "what was the weather in Oslo on May %s?"}',
        '{"language": "en", "translation": "It has %s small parts."}',
        '{"octave": 4, "note": "C%s"}',
        '{"ok": false, "cancel_reason": "rule_%s"}',
        '{"mean": 15, "confidence_interval": [%s, 18]}',
        '{"id": 1, "analysis": {"count": %s}}',
        '{"q1": {"answer": %s}, "q2": {"answer": 3}}',
        '{"n": %s}\n{"n": 3}',
        '["Oslo", %s, 3]',
        '```json\n["room %s", 3]\n```',
        "{room: east%s, beds: 3}",
        '<answer>{"room": %s, "beds": 3}</answer>',
        'The answer is %s.\n{"confidence": 0.9}',
        'submit({"answer": 3, "task": %s})',
        "SEARCH(page=%s, size=3)",
        "[book(%s), pay(3)]",
        '{"reason": "It has %s small parts."}',
        'send(to="Ann", body="It has %s small parts.")',
    ],
)
def test_what_is_not_free_text_does(shape):
    assert calibrate([shape % 12, shape % 14]).n == (1, 1)


def test_gold_may_be_the_one_field_that_counts():
    paths = ['{"score": 4, "reason": "Clear."}', '{"score": 2, "reason": "It has 4 slips."}']
    assert grades(4, *paths) == [True, False]
    assert grades("ham", '{"label": "spam"}', '{"label": "ham"}') == [False, True]


ARGUMENTS = '{"days": 3, "city": "Oslo"}'
CALL = f'{{"name": "forecast", "arguments": {ARGUMENTS}}}'
WRITTEN = [
    f"I will look at 3 days.\n<tool_call>\n{CALL}\n</tool_call>",
    f"<think>forecast(days=2)</think><tool_call>{CALL}",
    f"[TOOL_CALLS] [{CALL}]",
    f"[TOOL_CALLS]forecast[ARGS]{ARGUMENTS}",
    f"<TOOLCALL>[{CALL}]</TOOLCALL>",
    f"functools[{CALL}]",
    f'<|python_tag|>{{"type": "function", "name": "forecast", "parameters": {ARGUMENTS}}}',
    f'```json\n{{"tool": "forecast", "args": {ARGUMENTS}}}\n```',
    json.dumps({"tool_calls": [native("forecast", city="Oslo", days=3)]}),
    f"<function=forecast>{ARGUMENTS}</function>",
    "<tool_call>\n<function=forecast>\n<parameter=city>\nOslo\n</parameter>\n"
    "<parameter=days>\n3\n</parameter>\n</function>\n</tool_call>",
    '<function_calls><invoke name="forecast"><parameter name="city">Oslo</parameter>\n'
    '<parameter name="days">3</parameter></invoke></function_calls>',
    "<tool_call>forecast\n<arg_key>city</arg_key>\n<arg_value>Oslo</arg_value>\n"
    "<arg_key>days</arg_key><arg_value>3</arg_value>\n</tool_call>",
    "<|channel|>analysis<|message|>Look.<|end|><|start|>assistant<|channel|>commentary "
    f"to=functions.forecast <|constrain|>json<|message|>{ARGUMENTS}<|call|>",
    f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>forecast\n```json\n{ARGUMENTS}\n```<｜tool▁call▁end｜>",
    f"<|tool_call_begin|>functions.forecast:0<|tool_call_argument_begin|>{ARGUMENTS}",
    f"Thought: I need 3 days.\nAction: forecast\nAction Input: {ARGUMENTS}",
    "[forecast(days = 3.0, city='Oslo')]",
    'Here is the call: `forecast(city="Oslo", days=3)`.',
    'I will check.\n```python\nforecast(\n    city="Oslo",\n    days=3,\n)\n```\nFor 3 days.',
    '```tool_code\nprint(forecast(city="Oslo", days=3))\n```',
    '<|python_start|>[forecast(city="Oslo", days=3)]<|python_end|>',
    f"forecast({ARGUMENTS})",
    'Not history(days=3) but\nforecast(days=3, city="Oslo")',
    f"I will use forecast(days=3).\n<tool_call>{CALL}</tool_call>",
    '<tool_call>{"name": "forecast", "days": 3, "city": "Oslo"}</tool_call>',
    'I will call forecast(city="Oslo", days=3) to check.',
    f"Tool: forecast\nArguments: {ARGUMENTS}",
    f"Action: forecast\nAction Input: {ARGUMENTS}\nObservation: ",
    f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>forecast<｜tool▁sep｜>{ARGUMENTS}<｜tool▁call▁end｜>",
    '<｜DSML｜function_calls><｜DSML｜invoke name="forecast">'
    '<｜DSML｜parameter name="city" string="true">Oslo</｜DSML｜parameter>'
    '<｜DSML｜parameter name="days" string="false">3</｜DSML｜parameter></｜DSML｜invoke>',
    f"analysisI need 3 days.assistantcommentary to=functions.forecast json{ARGUMENTS}",
    "<function_calls><invoke><tool_name>forecast</tool_name>\n"
    "<parameters><city>Oslo</city><days>3</days></parameters></invoke></function_calls>",
    f"<tool_call>\n<name>forecast</name>\n<arguments>{ARGUMENTS}</arguments>\n</tool_call>",
    f'<tool name="forecast">{ARGUMENTS}</tool>',
    f"<tool_call>\n```json\n{CALL}\n```\n</tool_call>",
    f'[{{"type": "text", "text": "3"}}, {{"name": "forecast", "input": {ARGUMENTS}}}]',
]
FORECAST = '[{"arguments": {"city": "Oslo", "days": 3}, "name": "forecast"}]'


@pytest.mark.parametrize("reply", WRITTEN, ids=range(len(WRITTEN)))
def test_spellings_of_one_call(reply):
    for kind in ("auto", "tool"):
        assert answers(reply, kind=kind) == [FORECAST] == [read_answer(reply, answers=kind).answer]
    assert grades(json.loads(FORECAST), reply, reply.replace("Oslo", "Rome")) == [True, False]
    cut = reply[: reply.rindex("Oslo") + 2]
    assert answers(cut, {"text": reply, "finish_reason": "length"}, kind="tool") == [None, None]


@pytest.mark.parametrize("kind", ["auto", "tool"])
def test_ids_and_the_order_of_parallel_calls_do_not_matter(kind):
    buy, sell = native("buy", shares=3, now=True), native("sell", "call_2", shares=3)
    paths = [
        {"text": "Buying 3.", "tool_calls": [buy, sell], "finish_reason": "tool_calls"},
        {"role": "assistant", "content": None, "tool_calls": [sell | {"id": "x"}, buy]},
        "[sell(shares=3), buy(now=true, shares=3)]",
        "sell(shares=3)\nbuy(shares=3, now=True)",
        {"tool_calls": [buy]},
        {"tool_calls": [buy, buy]},
        {"tool_calls": [{"function": {"name": "buy", "arguments": '{"shares": 3'}}]},
        {"text": "Buying 3.", "finish_reason": "tool_calls"},
    ]
    decision = calibrate(paths, answers=kind)
    assert decision.n == (4, 4, 4, 4, 1, 1, 0, 0)
    assert decision.message == {
        "role": "assistant",
        "content": "Buying 3.",
        "tool_calls": [buy, sell],
    }
    assert grades([sell, buy], *paths, kind=kind) == [True] * 4 + [False] * 4


@pytest.mark.parametrize("kind", ["auto", "tool"])
def test_no_call_is_an_answer(kind):
    paths = [{"tool_calls": [native("refund", order=3)]}, "Order 3 is too old.", "I cannot.", ""]
    decision = calibrate(paths, answers=kind)
    assert (decision.answer, decision.value, decision.n) == ("[]", [], (1, 2, 2, 0))
    assert grades("[]", *paths, kind=kind) == [False, True, True, False]


def test_only_auto_overlooks_the_reason_for_a_call():
    paths = [f'cancel(id=5, reason="{why}")' for why in ("she asked", "it was asked for", "fraud")]
    assert calibrate(paths).n == (2, 2, 1) and calibrate(paths, answers="tool").n == (1, 1, 1)


@pytest.mark.parametrize(
    "reply",
    [
        "So it is:\nsqrt(2)",
        "We want\nP(X=3)",
        '{"code": "sort(reverse=True)", "lines": 1}',
        '{"name": "Ada", "born": 1815}',
        "```python\nnums = [1, 2]\nnums.sort(reverse=True)\n```",
        f"<tool_call>{CALL}</tool_call>\n<tool_response>4</tool_response>\nIt is 4 degrees.",
    ],
)
def test_what_is_not_a_call(reply):
    assert answers(reply, kind="tool") == ["[]"]


def test_prose_that_only_mentions_a_call_or_an_object_is_read_as_prose():
    assert answers("With sort(reverse=True), the first is 2.") == ["2"]
    assert answers("Count the keys of {'a': 1, 'b': 5}. There are 2.") == ["2"]


@pytest.mark.parametrize(
    "shape", ["Answer: %s", "The answer is:\n```json\n%s\n```", '{"answer": %s}']
)
def test_an_object_that_is_called_the_answer_is_compared_as_one(shape):
    paths = [shape % '{"a": 1, "b": 2}', shape % '{"b":2,"a":1}', shape % '{"a": 3, "b": 2}']
    assert calibrate(paths).n == (2, 2, 1)
    assert grades({"a": 1, "b": 2}, *paths) == [True, True, False]


def test_arguments_that_look_like_something_else_still_count():
    for shape in ('<tool_call>{"name": "cancel", "id": %s}</tool_call>', "fly(from=%s)"):
        assert calibrate([shape % 1, shape % 2], answers="tool").n == (1, 1)


def test_a_question_that_ends_in_calls_is_wrong_and_does_not_stop_the_grading():
    assert grades(75, "subtract(a=84, b=9)") == [False]


@pytest.mark.parametrize(
    "pair",
    [
        ("get-volume(room=1)", "set-volume(room=1)"),
        ('{"answer": 5, "unit": "km"}', '{"answer": 5, "unit": "m"}'),
        [f"<function=put>\n<parameter=line>\n{x}\n</parameter>\n</function>" for x in ("x", "  x")],
        [f"I will run [{name}(shares=3), log(on=True)] now." for name in ("buy", "sell")],
    ],
)
def test_replies_that_differ_in_a_detail(pair):
    assert calibrate(pair).n == (1, 1)


@pytest.mark.parametrize(
    "reply",
    [
        f"<tool_call>forecast for Oslo</tool_call><tool_call>{CALL}</tool_call>",
        "<start_function_call>forecast: <escape>Oslo<escape><end_function_call>",
        "<read_file>\n<path>a.txt</path>\n</read_file>",
        f'[{{"forecast": {ARGUMENTS}}}]',
        'forecast(city: "Oslo")',
        "[buy(shares=3), sell(shares=3 or)]",
    ],
)
def test_what_may_be_a_call_is_not_a_vote_for_none(reply):
    assert answers(reply, kind="tool") == [None]


def test_records_beside_a_call_do_not_vote_together():
    paths = [{"tool_calls": [native("look")]}, '{"total": 1}', '{"total": 2}', '{"total":2}']
    assert calibrate(paths).n == (1, 1, 2, 2) and calibrate(paths).value == {"total": 2}
    assert grades({"total": 2}, *paths) == [False, False, True, True]


def test_refusals_do_not_hide_the_records():
    assert calibrate(['{"a": 1, "b": 2}'] * 2 + ["I cannot help."] * 2).n == (2, 2, 0, 0)


def test_choices_pick_the_field_of_a_record():
    paths = [json.dumps({"tone": tone, "lang": at}) for at, tone in enumerate(["ham", "Ham", "x"])]
    assert answers(*paths, choices=["spam", "ham"]) == ["B", "B", None]


def test_deep_nesting_abstains():
    assert answers('{"a": ' * 600 + "1" + "}" * 600) == [None]


def test_one_stray_call_does_not_hide_the_answers_of_the_rest():
    assert answers("75 are left.", "So 75.", f"<tool_call>{CALL}</tool_call>")[:2] == ["75", "75"]


PIECES = [*"{}[]()\"',:=\n\\", "go_on", "a", "1", "<tool_call>", "<function=f>", '"name"', "```\n"]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_reply_is_read_or_abstains(text):
    for kind in ("auto", "tool", "json", "fields"):
        decision = calibrate([text, text], answers=kind)
        assert decision.confidence in (0, 1) and json.dumps([decision.value, decision.fields])


@pytest.mark.parametrize("layout", ["paths", "responses"])
def test_an_empty_list_is_gold_for_no_call(tmp_path, layout):
    rows = [
        {"question": "Hello", "gold": [], layout: ["Hello there.", "Hi!", "buy(n=1)"]},
        {"question": "Hello?", "gold": [], layout: ["buy(n=1)", "Hi!", "buy(n=1)"]},
    ]
    write_pool(load(rows), file := tmp_path / "pool.jsonl")
    vote = evaluate(file, answers="tool").set_index("method").loc["self-consistency"]
    assert (vote.questions, vote.accuracy) == (2, 50)


@pytest.mark.parametrize("kind", ["auto", "tool"])
@pytest.mark.parametrize(
    "reply",
    [
        "<start_function_call>call:look{days:3,city:<escape>Oslo<escape>}<end_function_call>",
        '<|tool_call>call:look{city:<|"|>Oslo<|"|>,days:3}<tool_call|>',
        '```tool_code\nprint(default_api.look(city="Oslo", days=3))\n```',
        '<|tools_prefix|>[{"look": {"city": "Oslo", "days": 3}}]<|tools_suffix|>',
        '<function_call name="look">{"city": "Oslo", "days": 3}</function_call>',
        '<x:function_call name="look">\n<parameter name="city">Oslo</parameter>\n'
        '<parameter name="days">3</parameter>\n</x:function_call>',
        '✿FUNCTION✿: look\n✿ARGS✿: {"city": "Oslo", "days": 3}',
        '**Action:** `look`\n**Action Input:** {"city": "Oslo", "days": 3}',
        'await look({city: "Oslo", days: 3});',
    ],
)
def test_more_families_of_call(reply, kind):
    paths = [reply, {"tool_calls": [native("look", city="Oslo", days=3)]}]
    assert calibrate(paths, answers=kind).n == (2, 2)


@pytest.mark.parametrize("kind", ["auto", "tool"])
@pytest.mark.parametrize("thought", ["", "<think>Try it.</think>", "Try it.</think>"])
@pytest.mark.parametrize("pattern", ["</think>", "a <think> b"])
@pytest.mark.parametrize(
    "form",
    [
        '<tool_call>{"name": "grep", "arguments": {"pattern": "%s"}}</tool_call>',
        'grep(pattern="%s")',
        "<function=grep>\n<parameter=pattern>\n%s\n</parameter>\n</function>",
    ],
)
def test_a_marker_of_thought_inside_an_argument_is_data(form, pattern, thought, kind):
    calls = calibrate([thought + form % pattern], answers=kind).value
    assert calls == [{"name": "grep", "arguments": {"pattern": pattern}}]


def test_near_json_without_spaces_keeps_its_numbers():
    assert answers("{size:3,tag:'a,b'}", kind="json") == ['{"size": 3, "tag": "a,b"}']


@pytest.mark.parametrize("kind", ["json:label,n", "fields", "fields:n,label"])
def test_choices_bind_the_field_that_holds_them(kind):
    paths = [json.dumps({"n": 1, "label": label}) for label in ("Spam", "junk", "spam", "junk")]
    options = {"choices": ["spam", "ham"]}
    decision = calibrate(paths, answers=kind, **options)
    assert decision.value == {"label": "spam", "n": 1} and not decision.accepted
    assert calibrate(paths[1::2], answers=kind, **options).answer is None
    gold = {"n": 1, "label": "SPAM"}
    assert grades(gold, *paths, kind=kind, **options) == [True, False, True, False]


def test_choices_bind_each_member_of_a_list():
    paths = ['{"tags": ["Red"], "n": 1}', '{"tags": ["red", "mauve"], "n": 1}']
    found = answers(*paths, kind="fields", choices=["red", "blue"])
    assert found == ['{"n": 1, "tags": ["red"]}', None]
