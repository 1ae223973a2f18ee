"""Flags are made from the commands' signatures."""

import functools
import json
from pathlib import Path

import pytest
from fake_server import saying, serving

import answer_calib


class Called(Exception):
    pass


@pytest.fixture
def keywords(cli, monkeypatch):
    """The keywords that a command line passes to the Python function."""

    def parse(name, words):
        @functools.wraps(getattr(answer_calib, name))
        def spy(*args, **options):
            raise Called(options)

        monkeypatch.setitem(vars(answer_calib), name, spy)
        with pytest.raises(Called) as called:
            cli(*words.split())
        return called.value.args[0]

    return parse


def typed(options):
    return {name: (value, type(value)) for name, value in options.items()}


@pytest.mark.parametrize(
    ("name", "words", "expected"),
    [
        (
            "run",
            "run 7 --model 8 --out 9 --paths 3 --alpha 1 --no-baseline --fresh "
            '--extra-body {"a":1} --verify-all --temperature 1 --max-tokens 5 '
            "--examples 6 --also a,b",
            {"questions": "7", "model": "8", "out": "9", "paths": 3, "alpha": 1.0, "fresh": True}
            | {"baseline": False, "extra_body": {"a": 1}, "policy": "full", "temperature": 1.0}
            | {"max_tokens": 5, "examples": "6", "also": "a,b"},
        ),
        (
            "ask",
            "ask Why --model m --seed 1 --temperature 1 --max-tokens 2 --deadline 3 --paths 4 "
            "--response-format {} --extra-body {} --reasoning-effort low",
            {"model": "m", "seed": 1, "temperature": 1.0, "max_tokens": 2, "deadline": 3.0}
            | {"paths": 4, "response_format": {}, "extra_body": {}, "reasoning_effort": "low"},
        ),
        (
            "compare",
            "compare a b --out o --policy x --policy y --margin 2 --column Text=p --column text=q",
            {"source": ["a", "b"], "out": "o", "policy": ["x", "y"], "margin": 2.0}
            | {"columns": {"text": ["p", "q"]}},
        ),
        ("fit", "fit a --out o --calls 3 --gold g", {"source": "a", "calls": 3.0, "gold": "g"}),
        ("calibrate_file", "calibrate a --alpha 2/3", {"source": "a", "alpha": "2/3"}),
    ],
)
def test_only_the_flags_that_are_given_are_passed_on_as_their_keywords_types(
    keywords, name, words, expected
):
    assert typed(keywords(name, words)) == typed(expected)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run demo --model m", "required: --out"),
        ("ask Why", "--model"),
        ("fit pool.jsonl", "required: --out"),
        ("fit pool.jsonl --out p.json --paths few", "invalid int value"),
        ("fit pool.jsonl --out p.json --calls 3 --tokens 9", "--calls"),
        ("ask Why --model m --extra-body [1]", "expected a JSON object"),
        ("calibrate pool.jsonl --column gold", "expected ROLE=NAME"),
        ("calibrate pool.jsonl --protocol mine", "standard or paper"),
        ("compare pool.jsonl --out report --preset slow", "fast"),
    ],
)
def test_a_mistake_in_a_flag_is_one_message(cli, monkeypatch, tmp_path, words, cause):
    monkeypatch.chdir(tmp_path)
    Path("pool.jsonl").write_text('{"gold": 1, "paths": ["1", "2"]}\n')
    result = cli(*words.split())
    assert result.code == 2 and cause in result.err and result.err.count("\n") == 1


def test_the_help_shows_the_functions_defaults(cli):
    assert "examples to show (default: 4)" in " ".join(cli("run", "--help").out.split())
    assert "(default: out/demo)" in " ".join(cli("demo", "--help").out.split())


def test_ask_and_calibrate_print_why_an_answer_is_not_accepted(cli, tmp_path):
    (pool := tmp_path / "pool.jsonl").write_text('{"paths": ["1", "2"]}\n')
    replies = iter("12")
    with serving(saying(lambda _: {"message": {"content": next(replies)}})) as server:
        live = cli("ask", "Which?", "--model", "m", "--base-url", server.url, "--policy", "vote:2")
    for result in (live, cli("calibrate", pool, "--policy", "vote:2")):
        line = json.loads(result.out)
        assert result.code == 0 and not line["accepted"] and "tie" in line["why_not"]


def test_ask_prints_the_chosen_tool_calls(cli):
    calls = [{"id": "1", "type": "function", "function": {"name": "add", "arguments": '{"a": 2}'}}]
    reply = {"message": {"content": None, "tool_calls": calls}, "finish_reason": "tool_calls"}
    with serving(saying(lambda _: reply)) as server:
        line = json.loads(cli("ask", "Add two.", "--model", "m", "--base-url", server.url).out)
    assert line["tool_calls"] == calls
    assert json.loads(line["answer"]) == [{"name": "add", "arguments": {"a": 2}}]
