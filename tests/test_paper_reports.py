"""The report notebooks on their own, and the results that the real release never leads to."""

import json
import shlex
import tempfile
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import papermill
import pytest
from fake_server import serving, sums

from answer_calib import DEMO_POOL, InputError, Question, load
from answer_calib.answers.standard import StandardProtocol
from answer_calib.commands.reproduce import execute_all, report_notebook
from answer_calib.io.files import filling
from answer_calib.paper import standard, tables
from answer_calib.paper.audit import peaks_between
from answer_calib.paper.exhibit import Estimate, average
from answer_calib.paper.protocol import PaperProtocol
from answer_calib.paper.release import BACKBONE, METHODS, Release
from answer_calib.paper.setting import (
    RUNS,
    Experiment,
    Setting,
    experiment_figure,
    gather_tables,
    measure,
)

ROOT = Path(__file__).parents[1]


def test_rescored_values_replace_the_released_ones_and_are_labelled():
    rows = pd.DataFrame({"method": METHODS}).assign(dataset="svamp", prompt="few_shot")
    released = pd.concat([rows, rows]).assign(**dict.fromkeys(tables.ROSCOE_METRICS, 0.5))
    counts = {"accuracy": 80.0, "low": 0.0, "high": 100.0, "questions": 2}
    counts |= {"stored_choice": 80.0, "stored_questions": 2}
    measured = {
        "accuracy": rows.assign(protocol="paper", backbone=BACKBONE, **counts),
        "roscoe": released,
    }
    rescored = released.melt(tables.KEYS, var_name="metric", value_name="released")
    for scores, source in [(rescored, "rescored"), (rescored.drop_duplicates(), "rescored sample")]:
        measured["rescored"] = scores.assign(value=0.25)
        table = tables.metric_rows(measured, [("svamp", "few_shot")])
        assert set(zip(table.value, table.source, strict=True)) == {
            (80, "recomputed"),
            (25, source),
        }
    assert "rescored on a sample" in tables.table1(table).caption
    assert tables.rescoring(measured)[1].data.mean_error.tolist() == [0.25] * 5


def test_a_setting_that_does_not_exist_lists_those_that_do(tmp_path):
    with pytest.raises(InputError, match="no dataset 'SVAMP'; choose from gsm8k, svamp"):
        Setting("SVAMP", "few_shot", BACKBONE, Release(tmp_path))
    with pytest.raises(InputError, match="no backbone 'gpt-4' for gsm8k few_shot; choose from"):
        Setting("gsm8k", "few_shot", "gpt-4", Release(tmp_path))
    with pytest.raises(InputError, match="no protocol 'ours'"):
        measure(Setting("svamp", "few_shot", BACKBONE, Release(tmp_path)), "ours")


def test_gathering_lists_every_missing_setting_and_a_command(tmp_path):
    results = tmp_path / "my results"
    for run in RUNS[1:]:
        (folder := results / "_".join(run)).mkdir(parents=True)
        protocols = ["paper"] if run == RUNS[-1] else ["paper", "standard"]
        pd.DataFrame({"protocol": protocols}).to_csv(folder / "accuracy.csv")
    with pytest.raises(InputError, match="lacks 2 of the 17 settings") as error:
        gather_tables(results)
    listed, _, line = str(error.value).partition("as in: ")
    assert [run for run in RUNS if " ".join(run) in listed] == [RUNS[0], RUNS[-1]]
    words = shlex.split(line)
    asked = dict(zip(("dataset", "prompt", "backbone"), RUNS[0], strict=True))
    assert dict(zip(words[4::3], words[5::3], strict=True)) == asked | {"results": str(results)}


def run_backbone(folder, **parameters):
    notebook = papermill.execute_notebook(
        ROOT / "nbs" / "reports" / "backbone.ipynb", folder / "run.ipynb", parameters
    )
    return json.dumps([cell.get("outputs") for cell in notebook.cells])


def test_the_backbone_notebook_samples_and_measures(tmp_path, monkeypatch):
    pytest.importorskip("openai")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    questions, pool = tmp_path / "sums.jsonl", tmp_path / "pool.jsonl"
    questions.write_text("\n".join(map(json.dumps, sums(3))))
    with serving() as server:
        model = {"backbone": "m", "base_url": server.url}
        shown = run_backbone(tmp_path, dataset=str(questions), out=str(pool), **model)
    assert "image/png" in shown and "self-verification" in shown
    assert [len(question.paths) for question in load(pool)] == [10] * 3


def test_the_backbone_notebook_explains_options_given_as_text(tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match="use -y, as in: -y 'options: "):
        run_backbone(tmp_path, options='{"max_calls": 100}')


def test_a_loss_is_counted_only_if_it_survives_correction():
    rows = pd.read_csv(ROOT / "reports" / "standard" / "accuracy.csv")
    rows = rows.assign(vs_paper=-1.0, p_paper=0.01)
    for corrected, count in [(0.049, 10), (0.051, "none")]:
        caption = standard.accuracy_exhibit(rows.assign(p_paper_holm=corrected)).caption
        assert f"significantly worse in {count}, both after" in caption
        assert caption.count("when corrected") == 10


def test_a_full_disk_in_a_kernel_names_the_output_even_with_a_long_tmpdir(tmp_path, monkeypatch):
    long = tmp_path / ("long" * 40)
    long.mkdir()
    monkeypatch.setenv("TMPDIR", str(long))
    monkeypatch.setattr(tempfile, "tempdir", None)
    code = """import errno
from answer_calib.io.files import replacing
with replacing(f"{out}/plot.png"):
    raise OSError(errno.ENOSPC, "No room")"""
    notebook = nbformat.read(report_notebook("gather"), 4)
    notebook.cells = [c for c in notebook.cells if "parameters" in c.metadata.get("tags", [])]
    notebook.cells.append(nbformat.v4.new_code_cell(code))
    nbformat.write(notebook, tmp_path / "full.ipynb")
    finder = "answer_calib.commands.reproduce.report_notebook"
    monkeypatch.setattr(finder, lambda name: tmp_path / "full.ipynb")
    expected = f"^{tmp_path}/out/plot.png: cannot be written: No room$"
    with pytest.raises(InputError, match=expected), filling(tmp_path / "out") as draft:
        execute_all("full", {draft / "full.ipynb": {"out": draft}})


@pytest.mark.parametrize(
    "protocol", [PaperProtocol(), StandardProtocol()], ids=["paper", "standard"]
)
def test_an_experiment_takes_ragged_and_unverified_pools(protocol):
    pool = enumerate(load(DEMO_POOL))
    ragged = [Question(gold=q.gold, paths=q.paths[: i % 11]) for i, q in pool if i < 30]
    assert Experiment(ragged, protocol).table().method.tolist() == [*METHODS, "unified"]
    plain = Experiment([Question(gold="4", paths=["It is 5.", "It is 4.", "It is 4."])], protocol)
    assert plain.table().set_index("method").accuracy.to_dict() == {
        "cot": 0,
        "self-consistency": 100,
    }
    assert len(experiment_figure(plain).axes) == 1


def test_an_experiment_needs_questions_with_gold():
    with pytest.raises(InputError, match="no questions"):
        Experiment([], PaperProtocol())
    with pytest.raises(InputError, match="no 'gold'"):
        Experiment([Question(paths=["4"])], PaperProtocol())


def test_the_interval_of_an_average_covers_the_truth():
    """Two prompts on the same questions agree closely, so a naive interval would be too short."""
    rng, covered = np.random.default_rng(0), 0
    names = ["dataset", "prompt", "group"]
    index = pd.MultiIndex.from_product([["toy"], ["a", "b"], range(200)], names=names)
    for _ in range(200):
        hardness = rng.random(200)
        estimate = average(pd.Series([*(hardness < 0.6), *(hardness < 0.7)], index))
        covered += estimate.low < 65 < estimate.high
    assert 182 <= covered <= 197


def test_a_verdict_needs_the_whole_interval():
    estimates = [Estimate(1, 0.1, 2), Estimate(1, 0, 2), Estimate(-1, -2, -0.1)]
    assert [each.verdict for each in estimates] == ["holds", "not shown", "reversed"]


@pytest.mark.parametrize(
    ("accuracies", "between"), [([1, 2, 1], True), ([2, 2, 1], False), ([1, 1, 2], False)]
)
def test_a_peak_counts_only_if_it_is_inside_the_thresholds_alone(accuracies, between):
    steps = {"start": [0, 0.4, 0.6], "end": [0.4, 0.6, 1], "accuracy": accuracies}
    marks = {"alpha": [0.3, 0.9], "kind": "threshold"}
    assert peaks_between(pd.concat([pd.DataFrame(steps), pd.DataFrame(marks)])) is between
