"""Our scores against the authors', and the figures that we commit."""

from pathlib import Path

import pandas as pd
import pytest

from answer_calib.paper.audit import changes, own_scores
from answer_calib.paper.release import DEGRADED, SETTINGS, Release
from answer_calib.paper.roscoe import (
    KEY_COLUMNS,
    ReleaseEquations,
    parity,
    rescore,
    sample_paths,
    score_sample,
)
from answer_calib.roscoe.engine import ScoreCache, ScoreEngine
from answer_calib.roscoe.models import PRESETS
from answer_calib.roscoe.scorer import ROSCOE_METRICS, Equations


@pytest.fixture
def engine(tmp_path):
    pytest.importorskip("sentence_transformers")
    return ScoreEngine(PRESETS["fast"], ScoreCache(tmp_path))


def test_the_embedding_scores_match_the_release(release_dir, engine):
    settings = [*SETTINGS[::3], DEGRADED[-1]]
    assert len({dataset for dataset, _ in settings}) == 5
    metrics = ["faithfulness", "informativeness", "repetition"]
    scores = rescore(
        Release(release_dir), limit=2, settings=settings, metrics=metrics, engine=engine
    )
    errors = parity(scores)
    assert errors["paths"].tolist() == [5 * 2 * 3] * 3
    assert (errors["mean_error"] <= 0.003).all() and (errors["median_error"] <= 0.0001).all()


def test_a_change_is_paired_and_weighs_settings_equally():
    rows = [
        (dataset, f"{dataset}-{i}", method, i / 10 + (gain if method != "cot" else 0))
        for dataset, count, gain in [("svamp", 2, 0.1), ("gsm8k", 6, 0.3)]
        for i in range(count)
        for method in ("cot", "self-consistency")
    ]
    fixed = {"scoring": "standard", "models": "fast", "sample": "all", "prompt": "few_shot"}
    scores = pd.DataFrame(rows, columns=["dataset", "id", "method", "value"]).assign(**fixed)
    (found,) = changes(scores.assign(metric="perplexity")).itertuples()
    assert (found.low, found.change, found.high) == pytest.approx((20, 20, 20))
    assert (found.questions, found.verdict) == (8, "reversed")


def test_the_released_scores_are_judged_on_our_sample_too():
    finding = pd.read_csv(Path(__file__).parents[1] / "reports" / "audit" / "roscoe.csv")
    sizes = finding.query("sample == 'sample'").groupby(["task", "metric"])
    assert sizes["questions"].nunique().eq(1).all()
    assert sizes["models"].agg(lambda models: "released" in set(models)).all()
    assert finding.query("sample == 'all' and task == 'commonsense'")["questions"].eq(2442).all()


def test_the_committed_parity_meets_its_targets_on_a_large_enough_sample():
    rows = pd.read_csv(Path(__file__).parents[1] / "reports" / "roscoe" / "parity.csv")
    overall, settings = rows.query("dataset == 'all'"), rows.query("dataset != 'all'")
    assert sorted(overall["metric"]) == sorted(ROSCOE_METRICS)
    assert (overall["mean_error"] <= 0.003).all() and (overall["median_error"] <= 0.0001).all()
    assert overall["missing"].eq(0).all()
    assert settings.groupby("metric").size().eq(len(SETTINGS)).all()
    fewest = settings.groupby("metric")["paths"].min()[list(ROSCOE_METRICS)]
    assert (fewest >= [100, 100, 5, 5, 20]).all()


@pytest.mark.parametrize(
    ("scoring", "equations", "datasets"),
    [("standard", Equations(), ["svamp"]), ("paper", ReleaseEquations(), ["gsm8k", "svamp"])],
)
def test_the_stored_scores_are_what_the_code_gives(
    release_dir, engine, scoring, equations, datasets
):
    sample = sample_paths(Release(release_dir), [(name, "few_shot") for name in datasets], 1)
    stored = own_scores().query("scoring == @scoring")
    fresh = score_sample(sample, equations, engine, stored["metric"].unique().tolist(), 0.005)
    both = fresh.merge(stored, how="left", on=[*KEY_COLUMNS, "metric"])
    assert len(both) >= len(datasets) * 3 * 3
    assert both["value_x"].tolist() == pytest.approx(both["value_y"].tolist(), abs=1e-4)
