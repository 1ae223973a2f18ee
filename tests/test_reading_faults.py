"""Files that could be misread in silence, and inputs that an output could replace."""

import json
import pickle
from pathlib import Path

import pandas as pd
import pytest

from answer_calib import InputError, load
from answer_calib.io.files import protect_inputs
from answer_calib.io.load import read
from answer_calib.io.pool import read_pool

LONG = "id,gold,response\n1,4,It is 4.\n1,4,It is 5.\n"
POOL = '{"id": 1, "paths": ["It is 4."]}\n'


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str) else "".join(json.dumps(r) + "\n" for r in content)
    Path(name).write_text(text)
    return name


def write_report(folder):
    for name in ("comparison.csv", "errors.csv", "comparison.json", "report.html"):
        write(f"{folder}/{name}", "method,accuracy\nvote,50\n")


@pytest.mark.parametrize(
    "source",
    [
        lambda: "own",
        lambda: Path("own").glob("*.csv"),
        lambda: {"own/errors.csv"},
        lambda: pd.Series(["own/errors.csv"]),
        lambda: load("own/errors.csv"),
        lambda: (question for question in load("own") if question.gold),
        lambda: pickle.loads(pickle.dumps(list(load("own")))),
        lambda: load(write("pool.jsonl", POOL), gold="own/errors.csv"),
        lambda: load(load("own"), gold=write("key.csv", LONG)),
    ],
)
def test_every_file_that_was_read_is_known(source):
    write("own/errors.csv", LONG)
    with pytest.raises(InputError, match="would overwrite the input"):
        protect_inputs(read(source()).files, ["own/errors.csv"])


def test_the_files_include_gold_and_a_batchs_input(tmp_path):
    body = {"choices": [{"message": {"content": "4"}}]}
    write("out.jsonl", [{"custom_id": "1", "response": {"status_code": 200, "body": body}}])
    write("in.jsonl", [{"custom_id": "1", "body": {"prompt": "2 + 2?"}}])
    loaded = read("out.jsonl", batch_input="in.jsonl", gold=iter([write("key.csv", LONG)]))
    assert loaded.files == [str(tmp_path / n) for n in ("out.jsonl", "in.jsonl", "key.csv")]
    assert "files" not in loaded.layout
    assert read([json.loads(POOL)]).files == []
    assert read(read_pool(write("pool.jsonl", POOL))).files == [str(tmp_path / "pool.jsonl")]


@pytest.mark.parametrize("given", [set, pd.Series, lambda names: list(load(names))])
def test_the_guard_sees_into_collections(given):
    with pytest.raises(InputError, match="would overwrite the input"):
        protect_inputs([given([write("errors.csv", LONG)])], ["errors.csv"])


@pytest.mark.parametrize("shard", ["own/log.csv", "own/a/log.csv"])
def test_a_report_inside_a_folder_is_neither_read_nor_guarded(shard, tmp_path):
    write(shard, LONG)
    write_report("own/report")
    protect_inputs(["own"], ["own/report/errors.csv"])
    loaded = read("own")
    assert loaded.files == [str(tmp_path / shard)]
    assert loaded.notes == [f"{Path('own/report')}: holds a report, so its files are not read"]
    with pytest.raises(InputError, match="this folder holds a report"):
        read("own/report")


@pytest.mark.parametrize("command", ["calibrate", "score --metrics accuracy"])
def test_a_command_reruns_into_its_source_folder_but_not_onto_a_shard(cli, command):
    write("own/log.csv", LONG)
    for _ in range(2):
        assert cli(*command.split(), "own", "--out", "own/results/result.csv").code == 0
    assert cli(*command.split(), "own", "--out", "own/log.csv").code == 2
    assert Path("own/log.csv").read_text() == LONG
