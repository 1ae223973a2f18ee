"""Other tools' files keep their tool calls."""

import json
from pathlib import Path

import pandas as pd
import pytest

from answer_calib import calibrate_file, load, write_pool

NAMES = ["buy", "sell", "sell"]
SOLD = [{"name": "sell", "arguments": {"shares": 3}}]


def call(name):
    return {"id": "1", "type": "function", "function": {"name": name, "arguments": '{"shares":3}'}}


def message(name):
    return {"role": "assistant", "content": None, "tool_calls": [call(name)]}


def with_blocks(name):
    used = {"type": "tool_use", "id": "1", "name": name, "input": {"shares": 3}}
    return {"role": "assistant", "content": [{"type": "text", "text": "Trading 3."}, used]}


def result(number, body):
    return {"custom_id": f"q-{number}", "response": {"status_code": 200, "body": body}}


def batch(body_of):
    asked = {"messages": [{"role": "user", "content": "Sell 3."}]}
    requests = [{"custom_id": f"q-{number}", "body": asked} for number in range(3)]
    return requests + [result(i, body_of(name) | {"id": i}) for i, name in enumerate(NAMES)]


LONG = [{"question": "Sell 3.", "response": None, "tool_calls": [call(name)]} for name in NAMES]
FILES = {
    "pool": [{"paths": [{"tool_calls": [call(name)]} for name in NAMES]}],
    "messages": [{"question": "Sell 3.", "responses": [*map(message, NAMES)]}],
    "blocks": [{"question": "Sell 3.", "responses": [*map(with_blocks, NAMES)]}],
    "chats": [{"question": "Sell 3.", "completion": [message(name)]} for name in NAMES],
    "long": LONG,
    "batch": batch(lambda name: {"choices": [{"message": message(name)}]}),
    "responses": batch(
        lambda name: {"output": [call(name)["function"] | {"type": "function_call"}]}
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_calls_are_read_and_written_back(name, tmp_path):
    (file := tmp_path / "log.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in FILES[name]))
    write_pool(load(file), tmp_path / "pool.jsonl")
    for source in (file, tmp_path / "pool.jsonl"):
        [decision] = calibrate_file(source)
        assert (decision.value, decision.n) == (SOLD, (1, 2, 2))


def test_a_column_of_calls_in_a_csv_file(tmp_path):
    table = pd.DataFrame(LONG)
    table.assign(tool_calls=table["tool_calls"].map(json.dumps)).to_csv(tmp_path / "log.csv")
    assert next(calibrate_file(tmp_path / "log.csv")).value == SOLD


def test_an_agents_unfinished_step_is_no_answer():
    done = [message("buy"), {"role": "tool", "content": "75"}]
    ends = [message("sell"), *[{"role": "assistant", "content": "The answer is 75."}] * 2]
    [decision] = calibrate_file([{"question": "How many?", "completion": [*done, e]} for e in ends])
    assert decision.ballot.answers == (None, "75", "75")


def test_an_inspect_log_whose_answers_are_calls(tmp_path):
    pytest.importorskip("inspect_ai")
    log = json.loads((Path(__file__).parent / "fixtures/logs/inspect_quiz.json").read_text())

    def epoch(number, name):
        calls = [{"id": "1", "function": name, "arguments": {"shares": 3}}]
        choice = {"message": message(name) | {"content": "", "tool_calls": calls}}
        output = {"model": "m", "choices": [choice | {"stop_reason": "tool_calls"}]}
        return log["samples"][0] | {"epoch": number, "output": output, "choices": None}

    log["samples"] = [epoch(number, name) for number, name in enumerate(NAMES, 1)]
    (tmp_path / "log.json").write_text(json.dumps(log))
    assert next(calibrate_file(tmp_path / "log.json")).value == SOLD
