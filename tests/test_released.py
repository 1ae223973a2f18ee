"""What was written against commit 6ded005 still runs. Nothing in `released/` is ever edited.

It holds a user's program with its stored files, that commit's report notebooks, and every import
in its API notebook, guides and report notebooks.
"""

import gzip
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import papermill
import pytest
from fake_server import serving, sums

from answer_calib import load, write_pool
from answer_calib.paper.download import portable
from answer_calib.paper.prompts import PROMPTS, prompt_file
from answer_calib.paper.provenance import needed_files
from answer_calib.paper.release import BACKBONE, METHODS, SETTINGS, paths_file
from answer_calib.paper.scores import COLUMNS, scores_file
from answer_calib.paper.setting import RUNS

RELEASED = Path(__file__).parent / "released"


def test_the_released_program_runs():
    """It also checks every flag in `flags.json`, and every file in `report_files.json`."""
    pytest.importorskip("sentence_transformers")
    result = subprocess.run(
        [sys.executable, RELEASED / "program.py"], capture_output=True, text=True
    )
    assert (result.returncode, result.stdout) == (0, "the released program runs\n"), result.stderr


@pytest.mark.parametrize("statement", (RELEASED / "imports.txt").read_text().splitlines())
def test_a_released_name_can_be_imported(statement):
    names = {}
    exec(statement, names)
    assert statement.split()[-1] in names


def run_released(name, folder, **parameters):
    """Run a released report notebook with plain papermill, and return what it shows."""
    notebook = papermill.execute_notebook(
        RELEASED / "reports" / f"{name}.ipynb",
        folder / f"{name}.ipynb",
        json.loads(json.dumps(parameters, default=str)),
        progress_bar=False,
    )
    return json.dumps([cell.get("outputs") for cell in notebook.cells])


def test_the_compare_notebook_writes_the_released_tables(tmp_path):
    shown = run_released("compare", tmp_path, file=RELEASED / "pool.jsonl", out=tmp_path)
    assert "image/png" in shown and "self-consistency" in shown
    for name, columns in json.loads((RELEASED / "report_files.json").read_text()).items():
        if columns:
            assert set(columns) <= set(pd.read_csv(tmp_path / name)), name


def test_the_agreement_notebook_needs_no_gold(tmp_path):
    pool = [q.model_copy(update={"gold": None}) for q in load(RELEASED / "pool.jsonl")]
    write_pool(pool, tmp_path / "pool.jsonl")
    shown = run_released("agreement", tmp_path, file=tmp_path / "pool.jsonl", out=tmp_path)
    assert "image/png" in shown
    assert pd.read_csv(tmp_path / "comparison.csv").agreement.max() == 100


def test_the_backbone_notebook_samples_and_measures(tmp_path, monkeypatch):
    pytest.importorskip("openai")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    (tmp_path / "sums.jsonl").write_text("\n".join(map(json.dumps, sums(3))))
    with serving() as server:
        model = {"backbone": "m", "base_url": server.url, "out": tmp_path / "pool.jsonl"}
        shown = run_released("backbone", tmp_path, dataset=tmp_path / "sums.jsonl", **model)
    assert "image/png" in shown and "self-verification" in shown
    assert [len(question.paths) for question in load(tmp_path / "pool.jsonl")] == [10] * 3


def made_up_row(gold, chance):
    answers = [gold + chance.choice([0, 0, 1, 2]) for _ in range(10)]
    paths = [f"The answer is {answer}." for answer in answers]
    passed = [chance.randint(answer == gold, 2 + (answer == gold)) for answer in answers]
    return {
        "query": f"What is {gold} times 1?",
        "answer": gold,
        "rationale_example": "Nothing changes.",
        "ans_": paths[0],
        "pred_chains_all": paths,
        "pred_chains_sv_num-acc-steps": dict(enumerate(passed)),
    }


@pytest.fixture
def small_release(tmp_path):
    """A made-up release with 40 questions in one setting, and the other settings' files empty."""
    chance, setting = random.Random(0), ("svamp", "few_shot")
    lines = [*(made_up_row(gold, chance) for gold in range(40)), "the prompt"]
    files = dict.fromkeys(needed_files(), b"")
    for method in METHODS:
        scores = pd.DataFrame({c: [chance.random() for _ in range(40)] for c in COLUMNS.values()})
        files[scores_file(*setting, method)] = scores.to_csv().encode()
        files[paths_file(*setting, method)] = gzip.compress(
            "\n".join(map(json.dumps, lines)).encode()
        )
    for prompt in PROMPTS:
        files[prompt_file(prompt)] = b"Question: 2 and 3?\nAnswer:\n2 + 3 = 5.\nThe answer is 5."
    for name, content in files.items():
        file = tmp_path / "release" / portable(name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    return tmp_path / "release"


def test_the_setting_notebook_feeds_the_gather_notebook(small_release, tmp_path):
    """One setting is measured, and its tables stand in for those of the other sixteen."""
    where = {"source": small_release, "results": tmp_path / "results"}
    shown = run_released("setting", tmp_path, dataset="svamp", **where)
    assert "40 questions" in shown and "learned" in shown and "Not shown" not in shown
    measured = (tmp_path / "results" / f"svamp_few_shot_{BACKBONE}").rename(tmp_path / "measured")
    for run in RUNS:
        unused = [] if run[2] == BACKBONE else ["outcomes*", "stored*", "roscoe*", "probes*"]
        if run[2] != BACKBONE or run[:2] not in SETTINGS:
            unused += ["held_out*", "candidates*", "budget*", "replays*"]
        folder = tmp_path / "results" / "_".join(run)
        shutil.copytree(measured, folder, ignore=shutil.ignore_patterns(*unused))
    run_released("gather", tmp_path, out=tmp_path / "reports", **where)
    assert "# An audit of the paper" in (tmp_path / "reports" / "README.md").read_text("utf-8")
    table = pd.read_csv(tmp_path / "reports" / "paper" / "table1.csv")
    assert len(table) == table.value.count() == 180
