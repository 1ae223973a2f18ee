"""The README's examples, run as they are written. Those on the paper are tested with it."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from fake_server import saying, serving, sums
from openai import OpenAI

from answer_calib.paper.frontier import best_within

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")


def commands(start):
    return [shlex.split(line)[1:] for line in README.splitlines() if line.startswith(start)]


def block(language):
    (code,) = re.findall(rf"```{language}\n(.*?)```", README, re.DOTALL)
    return code


def no_slip(text):
    seed, answer = map(int, re.findall(r"\d+", text))
    return {"message": {"content": f"The answer is {answer - (seed % 5 < 2)}."}}


def one_slip_in_ten(text):
    """The stand-in's own slips come in pairs, which no sampler's do."""
    seed, answer = map(int, re.findall(r"\d+", text))
    said = answer - (seed % 5 < 2) + (seed % 10 == 0)
    return {"message": {"content": f"Try {seed}. The answer is {said}."}}


@pytest.fixture
def servers(tmp_path, monkeypatch):
    """The README's models file, in an empty folder, with a stand-in at each address."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ANSWER_CALIB_SERVE_KEY", raising=False)
    with serving(saying(one_slip_in_ten)) as small, serving(saying(no_slip)) as large:
        urls = iter([small.url, large.url])
        Path("models.toml").write_text(re.sub(r'http://[^"]*', lambda _: next(urls), block("toml")))
        yield small, large


def ask_the_proxy(words, questions):
    """Run a `serve` command on a free port, and return what it says about each question."""
    command = [Path(sys.executable).with_name("answer-calib"), *words, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as proxy:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+/v1", proxy.stderr.readline())[0]
            with OpenAI(base_url=url, api_key="none") as client:
                chats = [[{"role": "user", "content": each["question"]}] for each in questions]
                replies = [client.chat.completions.create(model="m", messages=m) for m in chats]
        finally:
            proxy.terminate()
            proxy.communicate()
    return pd.DataFrame(reply.answer_calib for reply in replies)


def test_recording_fitting_and_serving_gives_the_same_answers_for_less(servers, cli):
    record, fit, serve = commands(("answer-calib serve", "answer-calib fit"))
    before = ask_the_proxy(record, sums(150))
    assert cli(*fit).code == 0
    after = ask_the_proxy(serve, sums(170)[150:])
    assert (after.answer == [str(question["gold"]) for question in sums(170)[150:]]).mean() >= 0.9
    assert after.cost.mean() < before.cost.mean() / 2


def test_from_questions_to_a_fitted_policy_and_a_live_answer(servers, cli, capsys):
    pd.DataFrame(sums(200)).to_csv("questions.csv", index=False)
    for words in commands(("answer-calib run", "answer-calib compare")):
        result = cli(*words)
        assert result.code == 0, result.err
    exec(block("python"))
    answer, confidence, accepted, cost = capsys.readouterr().out.split()
    assert (answer, accepted) == ("42", "True")
    assert 0.5 < float(confidence) <= 1 and float(cost) > 0
    assert {"small", "large", "fitted"} <= {*pd.read_csv("report/dollars.csv").policy}


def report(name):
    return pd.read_csv(ROOT / "reports" / "standard" / f"{name}.csv")


def test_the_table_of_results_is_that_of_the_reports():
    points = report("mean_frontier").set_index("name")
    expected = {name: points.loc[name] for name in ("vote", "adaptive", "lead", "unified", "lazy")}
    for calls in (2.6, 3.4):
        expected[f"fitted, within {calls} calls"] = best_within(points, calls).loc["fitted"]
    expected = {name: f"{p.accuracy:.1f} | {p.calls:.1f}" for name, p in expected.items()}
    learned = report("mean").set_index("method").accuracy["learned"]
    expected["learned"] = f"{learned:.1f} | {points.calls['unified']:.1f}"
    rows = re.findall(r"(?m)^\| `(\w+)`(, [^|]*\w)?[^|]*\| ([\d.]+ \| [\d.]+) \|", README)
    assert {name + more: figures for name, more, figures in rows} == expected
    assert f"recomputed | {report('accuracy').paper_best.mean():.1f} |" in README


def test_the_figures_for_confidence_are_those_of_the_reports():
    prose, answered = " ".join(README.split()), report("answered")
    full, cheap = answered.groupby("spending", sort=False).answered.mean()
    assert f"calibration error is {report('stopping').ece.mean():.3f}." in prose
    assert f"{full:.0f}% of answers if it draws every path, and {cheap:.0f}% at three" in prose
