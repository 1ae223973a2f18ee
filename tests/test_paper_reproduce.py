"""`reproduce` on the whole release, run once and checked against every target.

Cross-validating the policies takes most of its time, so that is done in one setting, and the
committed rows are trusted for the other nine. `make test-reports` leaves nothing out.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from answer_calib import reproduce
from answer_calib.paper.release import SAMPLE_BACKBONE, SETTINGS, Release
from answer_calib.paper.setting import Setting, measure, save_tables

COMMITTED = Path(__file__).parents[1] / "reports"
MADE = ["paper", "standard", "audit", "provenance"]
KEYS = ["dataset", "prompt", "method"]
EVERYTHING = bool(os.environ.get("ANSWER_CALIB_ALL_REPORTS"))
BY_SETTING = ["standard/frontier", "standard/budget", "standard/stopping", "standard/answered"]
TRUSTED = [] if EVERYTHING else [*BY_SETTING, "standard/mean_frontier"]
WHOLE = "svamp_few_shot_gpt-3.5-turbo"
ONE_PATH, SAMPLE = "svamp_few_shot_gpt-4", f"multiarith_few_shot_{SAMPLE_BACKBONE}"
PAPERMILL = "papermill nbs/reports/setting.ipynb svamp.ipynb -p dataset svamp"


def with_plain_papermill(executed, results):
    """Run the README's command, which measures `WHOLE`."""
    program, notebook, _, *flags = PAPERMILL.split()
    command = [sys.executable, "-m", program, notebook, executed, *flags, "-p", "results", results]
    subprocess.run(command, cwd=COMMITTED.parent, check=True, capture_output=True)


def leave_out_most_policies(patch):
    """A notebook runs for each backbone. The rest is measured here, with borrowed policy tables."""
    from answer_calib.commands.reproduce import execute_all

    def execute_some(name, runs):
        if name == "gather":
            return execute_all(name, runs)
        files = {file.stem: file for file in runs}
        with_plain_papermill(files[WHOLE], runs.pop(files[WHOLE])["results"])
        execute_all(name, {files[each]: runs.pop(files[each]) for each in (ONE_PATH, SAMPLE)})
        for run in runs.values():
            folder = Path(run["results"], WHOLE)
            names = ["replays", *(Path(report).name for report in BY_SETTING)]
            borrowed = {table: pd.read_csv(folder / f"{table}.csv") for table in names}
            patch.setattr("answer_calib.paper.setting.policy_tables", lambda *_, b=borrowed: b)
            where = run["dataset"], run["prompt"], run["backbone"], Release(run["source"])
            save_tables(measure(setting := Setting(*where), "both"), setting, run["results"])

    patch.setattr("answer_calib.commands.reproduce.execute_all", execute_some)


@pytest.fixture(scope="module")
def out(release_dir, tmp_path_factory):
    """The committed reports, with all that `reproduce` makes removed and made again."""
    folder = tmp_path_factory.mktemp("reproduce") / "reports"
    shutil.copytree(COMMITTED, folder, ignore=shutil.ignore_patterns(*MADE, "notebooks"))
    (folder / "README.md").unlink()
    with pytest.MonkeyPatch.context() as patch:
        if not EVERYTHING:
            leave_out_most_policies(patch)
        table1 = reproduce(folder, source=release_dir)
    assert table1.equals(pd.read_csv(folder / "paper" / "table1.csv"))
    return folder


@pytest.fixture(scope="module")
def read(out):
    return lambda name: pd.read_csv((COMMITTED if name in TRUSTED else out) / f"{name}.csv")


def test_accuracies_are_those_measured_on_the_release(read, shared):
    expected = pd.read_csv(shared / "paper" / "accuracy_from_release.csv").set_index(KEYS)
    ours = pd.concat([read("paper/table1"), read("paper/figure3")]).query("metric == 'accuracy'")
    ours = ours.drop_duplicates().set_index(KEYS).rename(columns={"value": "recomputed"})
    assert len(ours) == len(expected)
    pd.testing.assert_frame_equal(
        ours.loc[expected.index, expected.columns], expected, check_dtype=False, atol=1e-9, rtol=0
    )


def test_the_alpha_curves_are_those_measured_on_the_release(read, shared):
    expected = pd.read_csv(shared / "paper" / "alpha_from_release.csv")
    ours = read("paper/figure2").query("kind == 'authors'")
    both = ours.merge(expected, on=["dataset", "prompt", "alpha"], validate="one_to_one")
    assert len(both) == len(ours) == len(expected)
    assert both.accuracy.tolist() == both.recomputed.tolist()


def test_the_thresholds_are_marked(read):
    stars = read("paper/figure2").query("kind == 'threshold' and prompt == 'few_shot'")
    alphas = stars.alpha.round(3).groupby(stars.dataset).agg(list)
    assert (alphas["svamp"], alphas["csqa"]) == ([0.294, 0.909], [0.111, 0.909])


def test_table1_sets_ours_beside_the_published_figures(read, shared):
    printed = pd.read_csv(shared / "paper" / "table1_published.csv").melt(KEYS, var_name="metric")
    table = read("paper/table1").merge(printed, on=[*KEYS, "metric"], suffixes=("", "_printed"))
    assert len(table) == 180
    assert table.value.notna().all()
    assert table.published.tolist() == table.value_printed.tolist()
    assert (table.stored_choice == table.published).sum() == 28
    assert set(table.source[table.metric != "accuracy"]) == {"released per-path scores"}


def test_table2(read):
    table = read("paper/table2")
    unified = table.query("backbone == 'gpt-3.5-turbo' and method == 'unified'")
    assert unified.value.tolist() == unified.published.tolist() == [88.25, 86.80, 99.00, 75.18]
    assert table.query("backbone == 'gpt-4'").value.tolist() == [84.56, 86.98]
    codex = table[table.backbone.str.startswith("code-davinci")]
    assert len(codex) == codex.published.count() == codex.value.isna().sum() == 32
    assert set(codex.note) == {"published, not rerun"}


def test_table2_has_a_labelled_sample_from_smollm2(read):
    sample = read("paper/table2").query(f"backbone == {SAMPLE_BACKBONE!r}")
    assert len(sample) == sample.value.count() == 4
    assert (sample.questions >= 40).all()
    assert sample.note.str.startswith("sample of").all()


def test_learned_beats_the_paper_out_of_fold(read):
    table = read("standard/accuracy")
    assert ((table.low <= table.accuracy) & (table.accuracy <= table.high)).all()
    assert (table.accuracy <= table.ceiling)[table.method != "cot"].all()
    learned = table.query("method == 'learned'")
    assert list(zip(learned.dataset, learned.prompt, strict=True)) == SETTINGS
    assert round(learned.paper_best.mean(), 1) == 78.5
    assert learned.ece.mean() <= 0.03
    assert learned.accuracy.mean() >= 83.0


GUESSED = pytest.mark.xfail(
    strict=True,
    reason="a missed target: the paper's grading credits stray letters in paths with no answer",
)


@pytest.mark.parametrize(
    ("dataset", "prompt"),
    [pytest.param(*s, marks=[GUESSED] * (s == ("mathqa", "zero_shot"))) for s in SETTINGS],
)
def test_learned_is_not_significantly_worse_than_the_papers_best(read, dataset, prompt):
    row = read("standard/accuracy").set_index(KEYS).loc[dataset, prompt, "learned"]
    assert row.vs_paper >= 0 or row.p_paper >= 0.05


def test_lead_is_cheap_and_nearly_as_good(read):
    means = read("standard/budget").groupby("policy").mean(numeric_only=True)
    assert {"adaptive", "window"} <= set(means.index)
    assert means.paths["lead"] <= 4.6
    assert means.verified_answers["lead"] <= 0.4
    assert means.accuracy["lead"] >= means.accuracy["unified"] - 0.3


@pytest.mark.parametrize(("calls", "accuracy"), [(2.6, 81.7), (3.4, 82.1)])
def test_the_fitted_policy_reaches_its_targets_with_one_price(read, calls, accuracy):
    fitted = read("standard/frontier").query("policy == 'fitted'").groupby("dial")
    assert fitted.size().eq(len(SETTINGS)).all()
    means = fitted[["calls", "accuracy"]].mean()
    assert means.accuracy[means.calls <= calls].max() >= accuracy


def test_the_frontier_has_every_curve_and_agrees_with_the_other_tables(read):
    points = read("standard/frontier")
    dials = points.groupby("policy").dial.nunique()
    assert (
        dials[["fitted", "fitted without gold", "lead", "adaptive", "window", "vote"]] > 3
    ).all()
    assert ((points.low <= points.accuracy) & (points.accuracy <= points.high)).all()
    figures = points.set_index(["name", "dataset", "prompt"]).accuracy
    methods = read("standard/accuracy").set_index(["method", "dataset", "prompt"]).accuracy
    assert figures["unified"].tolist() == methods["unified"].tolist()
    assert figures["vote"].tolist() == methods["self-consistency"].tolist()
    defaults = read("standard/budget").set_index(["policy", "dataset", "prompt"]).accuracy
    assert figures[defaults.index].tolist() == defaults.tolist()


def test_the_fitted_policy_keeps_to_its_budget_and_is_calibrated(read):
    table = read("standard/stopping")
    assert (table.calls / table.budget - 1).abs().max() <= 0.1
    assert table.groupby("budget").ece.mean().max() <= 0.04


def test_half_of_the_questions_are_answered_within_a_limit_of_five_percent(read):
    table = read("standard/answered").query("spending == 'full pool'")
    assert list(zip(table.dataset, table.prompt, strict=True)) == SETTINGS
    assert table.answered.mean() >= 50
    assert (table.answered * table.error).sum() / table.answered.sum() <= 5


def test_the_audit_recomputes_what_is_known_of_the_release(read):
    values = read("audit/checks").groupby("check", sort=False).value.agg(list).tolist()
    stored, mathqa, recount, best, roscoe, blanks, reading, ranking, jump = values
    assert stored == [28, 79.98, 49.45]
    assert mathqa == pytest.approx([52.86, 49.45, 50.22, 1.2], abs=0.015)
    assert recount == [72, 5, 0.49]
    assert best == [88.25, 86.80, 99.00, 75.18]
    assert roscoe == [45, 3, 45]
    assert blanks == [54.57, 68.98]
    assert reading[0] == 71.27
    assert reading[-1] >= 85.8
    assert [round(value) for value in ranking[:2]] == [78, 76]
    assert ranking[2:] == pytest.approx([50.0, 50.2], abs=0.06)
    assert jump[:2] == [82.34, 85.29]


def test_the_parts_of_the_gain_add_up(read):
    gain = read("audit/gain")
    total = gain[["paper_vote", "reading", "abstention", "calibrator"]].sum(axis=1)
    assert total.tolist() == pytest.approx(gain.learned.tolist(), abs=0.03)
    learned = read("standard/accuracy").query("method == 'learned'")
    assert gain.learned.tolist()[:-1] == learned.accuracy.tolist()


def test_the_verdicts_follow_from_the_intervals(read):
    claims = read("audit/claims").dropna(subset="difference")
    assert (claims.low[claims.verdict == "holds"] >= 0).all()
    assert (claims.high[claims.verdict == "reversed"] <= 0).all()
    assert ((claims.low <= 0) & (claims.high >= 0))[claims.verdict == "not shown"].all()
    verdicts = read("audit/findings").set_index(["finding", "protocol"]).verdict
    assert len(verdicts) == 4 * 2
    assert verdicts[4].str.contains("of 20 claims").all()


def made_files(folder):
    files = [folder / "README.md", *(f for name in MADE for f in (folder / name).iterdir())]
    return sorted(file.relative_to(folder).as_posix() for file in files)


def test_the_index_links_to_everything_and_names_no_local_path(out, release_dir):
    index = (out / "README.md").read_text(encoding="utf-8")
    links = set(re.findall(r"\]\((?![a-z]+:)([^)#]+)", index))
    assert {name for name in made_files(out) if not name.endswith(".md")} <= links
    assert {f"{name}/README.md" for name in [*MADE, "recent", "signals"]} <= links
    assert not [
        link for link in links if not ((out / link).exists() or (COMMITTED / link).exists())
    ]
    assert str(release_dir) not in index
    assert str(out) not in index


def test_the_committed_reports_are_not_stale(out):
    def sections(file):
        parts = re.split(r"(?m)^(?=#+ )", file.read_text(encoding="utf-8"))
        left_out = [f"Data: [{name}.csv]" for name in [*TRUSTED, "provenance/packages"]]
        return [part for part in parts if not any(mark in part for mark in left_out)]

    assert made_files(COMMITTED) == made_files(out)
    left_out = (".png", "packages.csv", *(f"{name}.csv" for name in TRUSTED))
    compared = [name for name in made_files(out) if not name.endswith(left_out)]
    stale = [name for name in compared if sections(out / name) != sections(COMMITTED / name)]
    assert not stale, "run: make reports"


@pytest.mark.parametrize("name", BY_SETTING)
def test_the_committed_rows_of_the_policies_are_not_stale(out, name):
    fresh, committed = (
        re.findall(r"(?m)^(?:dataset,prompt|svamp,few_shot),.*", (at / f"{name}.csv").read_text())
        for at in (out, COMMITTED)
    )
    assert len(fresh) > 2
    assert fresh == committed, "run: make reports"


def test_the_mean_frontier_is_the_mean_of_the_settings(read):
    means = read("standard/frontier").groupby("name")[["accuracy", "calls"]].mean()
    stored = read("standard/mean_frontier").set_index("name")[["accuracy", "calls"]]
    pd.testing.assert_frame_equal(stored.sort_index(), means, atol=0.006, rtol=0)


def shown_by(out, run):
    cells = json.loads((out / "notebooks" / f"{run}.ipynb").read_text(encoding="utf-8"))["cells"]
    return json.dumps([cell.get("outputs") for cell in cells])


def test_a_setting_shows_what_both_tables_publish_and_our_own_methods(out):
    shown = shown_by(out, WHOLE)
    assert "`svamp`, prompt `few_shot`, backbone `gpt-3.5-turbo`: 1,000 questions" in shown
    first_table = shown.partition("</table>")[0]
    assert re.findall(r"<td>([\d.]+)</td>[^<]*</tr>", first_table) == [
        "78.2",
        "85.8",
        "84.4",
        "86.8",
    ]
    assert all(part in shown for part in ("image/png", "learned", "fitted"))


def test_the_command_that_made_it_is_the_readmes():
    assert PAPERMILL in (COMMITTED.parent / "README.md").read_text(encoding="utf-8")


def test_one_path_is_not_shown_as_a_vote(out):
    shown = shown_by(out, ONE_PATH)
    assert "84.56" in shown
    assert "self-consistency" not in shown and "image/png" not in shown


def test_the_sample_is_labelled_and_has_nothing_published_beside_it(out, read):
    shown = shown_by(out, SAMPLE)
    assert "a sample of 40 questions" in shown and "image/png" in shown
    assert "published" not in shown
    revision = read("provenance/models").query("made.str.contains('MultiArith')").revision.item()
    assert re.match("[0-9a-f]{40}, served by", revision)
