"""Score a seeded sample of Table 1's paths by the printed equations, for the fourth finding.

    python benchmarks/roscoe_finding.py

Writes the scores and the models' revisions to answer_calib/data/, where `reproduce` reads them.
Consistency and perplexity use the fast preset, so they are made under both protocols: then a change
of model cannot pass for a change of equation.
"""

import argparse
from pathlib import Path

import pandas as pd
from roscoe_parity import revisions

from answer_calib.io.files import write_csv
from answer_calib.paper.release import SETTINGS, Release
from answer_calib.paper.roscoe import (
    KEY_COLUMNS,
    ReleaseEquations,
    sample_paths,
    score_sample,
)
from answer_calib.roscoe.engine import ScoreEngine
from answer_calib.roscoe.models import PRESETS
from answer_calib.roscoe.scorer import ROSCOE_METRICS, Equations

OUT = Path(__file__).parents[1] / "answer_calib" / "data" / "roscoe_scores.csv"
TOLERANCE = 0.005
EQUATIONS = {"standard": Equations(), "paper": ReleaseEquations()}
# The protocol, the preset, the metrics, and how many questions of each setting.
PLAN = [
    ("standard", "default", ["faithfulness", "informativeness"], 300),
    ("standard", "fast", ["perplexity"], 150),
    ("standard", "fast", ["consistency_steps", "consistency_path"], 60),
    ("paper", "fast", ["perplexity"], 150),
    ("paper", "fast", ["consistency_steps", "consistency_path"], 60),
]


def scored(release, scoring, preset, metrics, limit):
    sample, engine = sample_paths(release, SETTINGS, limit), ScoreEngine(PRESETS[preset])
    scores = score_sample(sample, EQUATIONS[scoring], engine, metrics, TOLERANCE)
    return scores.assign(scoring=scoring, models=preset)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--source", help="a copy of the release")
    release = Release(parser.parse_args().source)
    scores = pd.concat(scored(release, *job) for job in PLAN)
    wide = scores.pivot(index=["scoring", "models", *KEY_COLUMNS], columns="metric", values="value")
    write_csv(wide[list(ROSCOE_METRICS)].round(5).reset_index(), OUT)
    write_csv(revisions(PRESETS["fast"]), OUT.with_name("roscoe_models.csv"))
