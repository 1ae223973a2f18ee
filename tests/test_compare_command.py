"""`compare`, from a file to the finished page."""

import html
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib as mpl
import nbformat
import pandas as pd
import pytest

from answer_calib import (
    InputError,
    Question,
    calibrate,
    compare,
    evaluate,
    fit,
    save_policy,
    write_pool,
)
from answer_calib.analysis.simulation import simulate_pool

SCRIPT, FORMULA = "<script>alert(1)</script>", '=HYPERLINK("x") $\\frac{$'


def questions(count, **fields):
    return [
        Question(**dict(q) | {"id": f"={n}", "question": f"{SCRIPT} {FORMULA} {n}"} | fields)
        for n, q in enumerate(simulate_pool(count, paths=4))
    ]


def test_a_report_with_gold(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pool, out = tmp_path / 'it\'s "a" {pool} é.jsonl', tmp_path / "out {here}"
    single = {"$\\bad{$ <i>": {"text": f"{SCRIPT} So 1."}}
    write_pool(questions(24, single_paths=single), pool)
    with pool.open("a") as file:
        file.write('{"paths": ["So')

    style = mpl.rcParams["axes.grid"]
    result = cli("compare", pool, "--out", out)
    assert result.code == 0 and mpl.rcParams["axes.grid"] == style
    assert "line 25" in result.err

    table = pd.read_csv(out / "comparison.csv")
    assert [*table.columns[:4]] == ["method", "accuracy", "low", "high"]
    methods = "first self-consistency self-verification unified weighted-vote learned"
    assert table.method.tolist() == [*methods.split(), *single]
    assert ((table.low <= table.accuracy) & (table.accuracy <= table.high)).all()
    lines = cli("calibrate", pool, "--method", "self-consistency").out.splitlines()
    pairs = zip(lines, questions(24), strict=True)
    votes = sum(json.loads(line)["answer"] == question.gold for line, question in pairs)
    assert table.accuracy[1] == pytest.approx(100 * votes / 24, abs=1e-3)
    assert pd.read_csv(out / "budget.csv").tokens.notna().all()
    assert pd.read_csv(out / "disagreements.csv").id.str.startswith("'=").all()

    page = (out / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;alert(1)" in page
    assert "line 25" in page
    assert not re.search(r"<script|<i>|<link|(src|href)=\"(?!data:|#)", page)
    assert page.count("<img") == len([*out.glob("*.png")]) == 5
    assert all((out / f"{name}.csv").exists() for name in ("scaling", "frontier", "coverage"))
    curves = pd.read_csv(out / "scaling.csv").set_index(["method", "k"]).accuracy
    assert curves["vote", 4] == table.accuracy[1]

    notebook = nbformat.read(out / "report.ipynb", 4)
    nbformat.validate(notebook)
    monkeypatch.chdir(out)
    imports, _, call = notebook.cells[0].source.rpartition("\n")
    exec(imports, names := {})
    assert eval(call, names).figures == {png.name: png.read_bytes() for png in out.glob("*.png")}

    command = shlex.split(
        html.unescape(re.search(r"<pre>(answer-calib calibrate.*?)</pre>", page)[1])
    )
    assert len(cli(*command[1:]).out.splitlines()) == 24


def test_a_report_without_gold_and_with_roscoe(cli, tmp_path, monkeypatch, undrawn):
    monkeypatch.setenv("ANSWER_CALIB_CACHE", str(tmp_path / "cache"))
    paths = ["Two and two make 5.", "Two and two make 4.", "Adding gives 4."]
    pool = [Question(question="What is two and two?", paths=paths), Question(paths=paths)]
    write_pool(pool, tmp_path / "pool.jsonl")
    flags = ["--metrics", "faithfulness", "--preset", "fast"]
    assert cli("compare", tmp_path / "pool.jsonl", "--out", tmp_path, *flags).code == 0
    table = pd.read_csv(tmp_path / "comparison.csv").set_index("method")
    assert table.accuracy.isna().all()
    assert table.agreement.to_dict() == {"first": 0, "self-consistency": 100}
    assert table.faithfulness.between(50, 100).all()
    assert table.faithfulness_paths.tolist() == [1, 1]
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "accuracy is unknown" in page and "Not all 2 questions have every" in page


@pytest.mark.parametrize(
    ("policy", "replayed"),
    [("lazy", ["vote@1", "vote", "adaptive", "window", "lead"]), ("lead", ["vote@1", "vote@3"])],
)
def test_unchecked_answers_are_not_ranked_as_failed(report, policy, replayed):
    paths = [{"answer": "1"}, {"answer": "1"}, {"answer": "2", "verified": 3, "checks": 3}]
    made = report([{"gold": "1", "paths": paths, "cut_short_by": policy}])
    accuracy = made.comparison.set_index("method").accuracy.to_dict()
    assert accuracy == {"first": 100, "self-consistency": 100, "unified": 100}
    assert made.budget.policy.tolist() == [*replayed, "as recorded"]
    assert made.budget.calls.iloc[-1] == 6 and f"{policy} policy cut this pool short" in made.text


def test_one_missing_verdict_removes_no_method(caplog):
    gap = Question(gold="1", paths=[{"answer": "1", "verified": 1, "checks": 3}, {"answer": "2"}])
    assert len(evaluate([*questions(20), gap])) == 6
    assert "1 of 21 questions have an answer with no verdict." in caplog.text


def test_repeated_ids_without_text_count_once(caplog):
    table = evaluate([{"id": n % 3, "gold": 1, "paths": ["1", "2"]} for n in range(30)])
    assert table.low.max() < 50 and "Only 3 of the 30" in caplog.text


@pytest.mark.parametrize("flags", [[], ["--metrics", "beauty"]])
def test_a_mistake_leaves_the_old_report(cli, tmp_path, flags):
    (tmp_path / "report.html").write_text("earlier")
    result = cli("compare", tmp_path / "missing.jsonl", "--out", tmp_path, *flags)
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert ("beauty" if flags else "missing.jsonl") in result.err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_the_notebook_runs_with_plain_papermill(tmp_path):
    write_pool(questions(8), tmp_path / "pool.jsonl")
    notebook = Path(__file__).parents[1] / "nbs" / "reports" / "compare.ipynb"
    command = [sys.executable, "-m", "papermill", notebook, "run.ipynb", "-p", "policy", "lead:2"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert "The safe default" in (tmp_path / "run.ipynb").read_text(encoding="utf-8")
    assert "lead:2" in {*pd.read_csv(tmp_path / "out" / "budget.csv").policy}


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def tiny(count=2, **fields):
    """The pool whose report is quickest to make."""
    return [{"paths": ["1"], **fields}] * count


@pytest.mark.parametrize("name", ["report.html", "comparison.csv", "confidence.png"])
@pytest.mark.parametrize("after_a_report", [False, True])
def test_a_users_own_file_is_never_replaced(tmp_path, undrawn, name, after_a_report):
    if after_a_report:
        compare(tiny(), tmp_path)
    with (tmp_path / name).open("a") as file:
        file.write("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"{name}: this is not as compare wrote it"):
        compare(tiny(3), tmp_path)
    assert contents(tmp_path) == before


def test_a_report_replaces_ours_and_names_what_it_keeps(tmp_path, undrawn, caplog):
    (tmp_path / "models.csv").write_text("mine")
    compare(tiny(3, gold="1"), tmp_path)
    compare(tiny(), tmp_path)
    assert json.loads((tmp_path / "comparison.json").read_text())["questions"] == 2
    assert re.search(r"not from this report: .*errors\.csv", caplog.text)
    assert (tmp_path / "errors.csv").exists() and (tmp_path / "models.csv").read_text() == "mine"


def test_a_notebook_is_ours_until_its_cells_are_edited(tmp_path, undrawn):
    compare(tiny(), tmp_path)
    notebook = nbformat.read(file := tmp_path / "report.ipynb", 4)
    notebook.cells[0].execution_count = 1
    nbformat.write(notebook, file)
    compare(tiny(), tmp_path)
    notebook.cells.append(nbformat.v4.new_markdown_cell("My notes"))
    nbformat.write(notebook, file)
    with pytest.raises(InputError, match=r"report\.ipynb: this is not"):
        compare(tiny(), tmp_path)


def test_an_earlier_releases_folder_can_be_written_again(tmp_path, undrawn):
    (tmp_path / "report.html").write_text("<head><title>answer_calib report</title></head>")
    (tmp_path / "report.ipynb").write_text("{}")
    (tmp_path / "comparison.csv").write_text("method,accuracy,low,high\n")
    (tmp_path / "budget.csv").write_text("policy,dollars,month\n")
    with pytest.raises(InputError, match=r"budget\.csv: this is not"):
        compare(tiny(3), tmp_path)
    (tmp_path / "budget.csv").unlink()
    assert len(compare(tiny(3), tmp_path)) == len(pd.read_csv(tmp_path / "comparison.csv"))


def test_a_fitted_calibrator_is_scored_as_it_stands():
    pool = questions(50)
    fitted, unseen = fit(pool[:20]), pool[20:]
    row = evaluate(unseen, {"saved": fitted}).set_index("method").loc["saved"]
    decisions = [calibrate(question, method=fitted) for question in unseen]
    right = sum(d.answer == q.gold for d, q in zip(decisions, unseen, strict=True))
    assert row.accuracy == pytest.approx(100 * right / 30)
    refitted = evaluate(unseen).set_index("method").loc["learned"]
    assert row.ece != pytest.approx(refitted.ece)


@pytest.mark.parametrize("name", ["self-consistency", "cot"])
def test_a_method_of_ones_own_cannot_take_a_rows_name(name):
    with pytest.raises(InputError, match="already a row"):
        evaluate(questions(5, single_paths={"cot": "So 1."}), {name: "first"})


def test_a_saved_policy_is_replayed_as_it_stands(tmp_path, report):
    pool, saved = questions(40), str(tmp_path / "policy.json")
    save_policy(policy := fit(pool, calls=3), saved)
    short = [question.model_copy(update={"paths": question.paths[:1]}) for question in pool[:12]]
    made = report(short, policy=[saved, "lead", "vote:2", saved])
    budget = made.budget.set_index("policy")
    right = [calibrate(question, policy=policy).answer == question.gold for question in short]
    assert budget.accuracy[saved] == pytest.approx(100 * sum(right) / 12, abs=1e-3)
    assert budget.index.is_unique and "vote:2" in budget.index
    assert "ends early" in made.text and made.text.count("may have seen these questions") == 1


@pytest.mark.parametrize(
    "flags", [["--policy", "laed:2"], ["--policy", "lead:x"], ["--margin", "-1"], ["--by", "modle"]]
)
def test_a_bad_setting_is_named(cli, tmp_path, flags):
    write_pool(questions(8), tmp_path / "pool.jsonl")
    result = cli("compare", tmp_path / "pool.jsonl", "--out", tmp_path / "out", *flags)
    assert (result.code, result.err.count("\n")) == (2, 1) and flags[1].rpartition(":")[
        2
    ] in result.err
    assert not [*(tmp_path / "out").glob("*")]
