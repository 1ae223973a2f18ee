"""`calibrate` and `fit`, as a user runs them."""

import json
import subprocess
import sys

import pytest

import answer_calib

CHECKED = [{"text": f"So {a}.", "verified": m, "checks": 3} for a, m in [(26, 0), (26, 1), (18, 3)]]


def write(path, *records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def rows(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.fixture
def pool(tmp_path):
    return write(
        tmp_path / "pool.jsonl",
        {"id": "z", "paths": CHECKED},
        {"id": 7, "paths": ["I cannot tell."]},
    )


def test_one_line_for_each_question_in_order(cli, pool):
    result = cli("calibrate", pool, "--method", "self-consistency")
    assert (result.code, result.err) == (0, "")
    assert rows(result.out) == [
        {"id": "z", "answer": "26", "path": 0, "confidence": 2 / 3, "tie": False},
        {"id": 7, "answer": None, "path": None, "confidence": 0, "tie": False},
    ]


@pytest.mark.parametrize(
    ("flags", "answer", "path"),
    [
        ("", "26", 1),
        ("--alpha 0.5", "18", 2),
        ("--method first", "26", 0),
        ("--method self-verification", "18", 2),
        ("--method unified --alpha 1", "26", 0),
        ("--method weighted-vote", "18", 2),
    ],
)
def test_methods(cli, pool, flags, answer, path):
    first = rows(cli("calibrate", pool, *flags.split()).out)[0]
    assert (first["answer"], first["path"]) == (answer, path)


def test_only_the_papers_protocol_lets_no_answer_win(cli, tmp_path):
    pool = write(
        tmp_path / "pool.jsonl", {"paths": ["I cannot tell.", "I am not sure.", "The answer is 6."]}
    )
    assert rows(cli("calibrate", pool).out)[0]["answer"] == "6"
    assert rows(cli("calibrate", pool, "--protocol", "paper").out)[0]["answer"] is None


@pytest.mark.parametrize(
    ("second", "flags", "message"),
    [
        ({"paths": CHECKED}, "--alpha 1.5", "alpha must be a number from 0 to 1, not 1.5"),
        ({"paths": CHECKED}, "--alpha -0.1", "alpha must be a number from 0 to 1, not -0.1"),
        ({"paths": CHECKED}, "--method first --alpha 0.5", "unified method only"),
        ({"paths": CHECKED}, "--method best", "there is no method"),
        ({"paths": CHECKED}, "--method learned", "line 1: there is no gold"),
        ({"paths": CHECKED}, "--calibrator nowhere.json", "nowhere.json"),
        (
            {"paths": [{"text": "1", "verified": 4, "checks": 3}]},
            "",
            "line 2: paths[0]: 'verified' (4)",
        ),
        ({"paths": ["So 1."]}, "--method unified", "line 2: unified needs verification counts"),
        ({"paths": ["So 1."]}, "--method self-verification", "line 2: self-verification needs"),
        ({"paths": ["So 1."]}, "--method weighted-vote", "line 2: weighted-vote needs"),
    ],
)
def test_a_mistake_gets_one_message_and_loses_nothing(cli, tmp_path, second, flags, message):
    pool, out = write(tmp_path / "pool.jsonl", {"paths": CHECKED}, second), tmp_path / "out.jsonl"
    out.write_text("earlier work")
    result = cli("calibrate", pool, "--out", out, *flags.split())
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err
    assert out.read_text() == "earlier work"
    assert sorted(tmp_path.iterdir()) == [out, pool]


def test_the_input_cannot_be_the_output(cli, pool):
    before = pool.read_bytes()
    assert cli("calibrate", pool, "--out", pool).code == 2
    assert pool.read_bytes() == before


def test_a_cut_short_pool_warns_only_when_verdicts_are_missed(cli, tmp_path):
    record = {
        "paths": ["So 1.", "So 1.", "So 2."],
        "cut_short_by": "lead",
        "provenance": {"alpha": 0.7},
    }
    pool = write(tmp_path / "pool.jsonl", record)
    assert cli("calibrate", pool, "--method", "unified").err == ""
    for flags in (["--alpha", "0.2"], ["--method", "self-verification"]):
        result = cli("calibrate", pool, *flags)
        assert (result.code, rows(result.out)[0]["answer"]) == (0, "1")
        assert "lacks verdicts" in result.err


def test_fit_once_and_apply_to_questions_without_gold(cli, tmp_path, pool):
    labelled = answer_calib.DEMO_POOL
    assert cli("fit", labelled, "--out", tmp_path / "model.json").code == 0
    result = cli("calibrate", pool, "--calibrator", tmp_path / "model.json")
    expected = answer_calib.calibrate(CHECKED, method=answer_calib.fit(labelled))
    assert rows(result.out)[0]["confidence"] == pytest.approx(expected.confidence)
    assert len(rows(cli("calibrate", labelled, "--method", "learned").out)) == 80


def loaded_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_nothing_heavy_is_imported_until_it_is_needed():
    assert not loaded_by("from answer_calib import *") & {"torch", "openai", "transformers"}
    for_help = loaded_by("from answer_calib.cli.main import _parser; _parser().format_help()")
    assert not for_help & {"numpy", "pandas", "pydantic"}
