"""What a user installs, and what the README tells them to type."""

import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pandas as pd
import pytest
from fake_server import serving

ROOT = Path(__file__).parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """It is built from the source distribution, so the tests check both."""
    source = (folder := tmp_path_factory.mktemp("wheel")) / "source"
    leave = shutil.ignore_patterns(".*", "_proc", "_docs", "build", "out", "*.egg-info", "*.pyc*")
    shutil.copytree(ROOT, source, ignore=leave)
    subprocess.run([*UV, "build", "--python", sys.executable, "-o", folder, source], check=True)
    shutil.rmtree(source)
    (wheel,) = folder.glob("*.whl")
    return wheel


def installed(wheel, extra=""):
    """The program, in an environment beside the wheel that has nothing else."""
    if not (env := wheel.parent / "env").exists():
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", env], check=True)
    subprocess.run([*UV, "pip", "install", "--python", env, f"{wheel}{extra}"], check=True)
    return env / "bin" / "answer-calib"


def test_the_wheel_holds_the_data_and_the_report_notebooks(wheel):
    shipped = {Path(name).name for name in zipfile.ZipFile(wheel).namelist()}
    assert {path.name for path in (ROOT / "nbs" / "reports").glob("*.ipynb")} <= shipped
    assert {path.name for path in (ROOT / "answer_calib" / "data").iterdir()} <= shipped


def test_the_wheel_runs_outside_the_checkout_without_any_extra(wheel, tmp_path, monkeypatch):
    def answer_calib(*args):
        return subprocess.run([program, *args], cwd=tmp_path, capture_output=True, text=True)

    monkeypatch.delenv("PYTHONPATH", raising=False)
    program = installed(wheel)
    result = answer_calib("demo", "--out", "demo")
    assert result.returncode == 0, result.stderr
    assert pd.read_csv(tmp_path / "demo" / "comparison.csv").questions.min() >= 80

    (tmp_path / "pool.jsonl").write_text(json.dumps({"question": "Why?", "paths": ["So 3."]}))
    assert json.loads(answer_calib("calibrate", "pool.jsonl").stdout)["answer"] == "3"
    result = answer_calib("score", "pool.jsonl")
    assert (result.returncode, 'pip install ".[roscoe]"' in result.stderr) == (2, True)
    with serving() as upstream:
        result = answer_calib("serve", "--model", "m", "--base-url", upstream.url, "--port", "0")
    assert (result.returncode, 'pip install ".[serve]"' in result.stderr) == (2, True)


def test_the_wheel_serves_with_that_extra_alone(wheel, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    program, client = installed(wheel, "[serve]"), build_opener(ProxyHandler({}))
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "What is 17 + 25?"}]})
    with serving() as upstream:
        command = [program, "serve", "--model", "m", "--base-url", upstream.url, "--port", "0"]
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as proxy:
            try:
                line = proxy.stderr.readline()
                url = re.search(r"serving at (http://127\.0\.0\.1:\d+/v1)", line)
                assert url, line
                headers = {"Content-Type": "application/json"}
                request = Request(f"{url[1]}/chat/completions", body.encode(), headers)
                with client.open(request, timeout=60) as response:
                    assert json.load(response)["answer_calib"]["answer"] == "42"
                proxy.terminate()
                assert proxy.wait(60) == 0
            finally:
                proxy.kill()


def test_no_pattern_needs_a_later_python_than_we_ask_for():
    """Before 3.11.5, `(?:...)*+` can match wrongly. `(?>(?:...)*)` means the same, and is safe."""
    possessive = re.compile(r"(?<!\\)\)([*+?]|\{[\d,]+\})\+")
    modules = (ROOT / "answer_calib").rglob("*.py")
    assert [file.name for file in modules if possessive.search(file.read_text("utf-8"))] == []


@pytest.mark.parametrize(("target", "folder"), [("demo", ".venv-demo"), ("lint", ".venv")])
def test_an_old_python_is_refused_and_leaves_no_environment(tmp_path, target, folder):
    """An earlier try has left an environment whose Python is too old as well."""
    for name in ("Makefile", "settings.ini", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    for python in (tmp_path / "old", tmp_path / folder / "bin" / "python"):
        python.parent.mkdir(parents=True, exist_ok=True)
        pretend = "import sys; sys.version_info = (3, 9)"
        python.write_text(f'#!/bin/sh\nexec "{sys.executable}" -c "{pretend}; $2"\n')
        python.chmod(0o755)
    command = ["make", target, "PYTHON=./old"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "./old is not Python 3.11 or later" in result.stderr
    assert (result.returncode, (tmp_path / folder).exists()) == (2, False)
