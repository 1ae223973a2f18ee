"""The README's examples, run as they are written. `reproduce` has a test file of its own."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
from fake_server import serving

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")


def commands(start):
    return [shlex.split(line) for line in README.splitlines() if line.startswith(start)]


def test_the_python_example_prints_what_it_says(capsys):
    (code,) = re.findall(r"```python\n(.*?)```", README, re.DOTALL)
    exec(code)
    assert capsys.readouterr().out == code.rpartition("# ")[2]


def test_the_commands_for_your_own_model(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with serving() as server:
        for _, *words in commands(("answer-calib run", "answer-calib c")):
            result = cli(*[server.url if word.startswith("http") else word for word in words])
            assert result.code == 0, result.err
    assert len((tmp_path / "answers.jsonl").read_text().splitlines()) == 40
    assert "unified" in pd.read_csv(tmp_path / "report" / "comparison.csv").method.tolist()


def test_the_papermill_command(release_dir, tmp_path):
    ((_, notebook, executed, *parameters),) = commands("papermill")
    command = [sys.executable, "-m", "papermill", ROOT / notebook, executed, *parameters]
    subprocess.run(command, cwd=tmp_path, check=True)
    cells = json.loads((tmp_path / executed).read_text(encoding="utf-8"))["cells"]
    assert "86.8" in json.dumps([cell.get("outputs") for cell in cells])


def test_the_headline_figures_are_those_of_the_reports():
    accuracy = pd.read_csv(ROOT / "reports/standard/mean.csv").set_index("method").accuracy
    lead = pd.read_csv(ROOT / "reports/standard/mean_budget.csv").set_index("policy").loc["lead"]
    for method in ("self-consistency", "unified", "learned"):
        assert re.search(rf"\| `{method}`[^|]*\| {accuracy[method]:.1f} \|", README)
    assert f"| {lead.accuracy:.1f} | {lead.paths:.2f} | {lead.verified_answers:.2f} |" in README
