import csv
import io
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from answer_calib import InputError
from answer_calib.io.files import csv_text, filling, protect_inputs, write_text

ANSWER_CALIB = Path(sys.executable).with_name("answer-calib")


@pytest.mark.parametrize(
    "cell", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "\r=1", "-1\n=2"]
)
@pytest.mark.parametrize("dtype", [object, "str", "category"])
def test_a_formula_is_written_as_text(cell, dtype):
    frame = pd.DataFrame({"=name": pd.Series([cell, "x\r=1", "-3.5"], dtype=dtype)})
    rows = list(csv.reader(io.StringIO(csv_text(frame), newline="")))
    assert rows == [["'=name"], [f"'{cell}"], ["x\r=1"], ["-3.5"]]


def test_a_failed_report_leaves_the_old_one_whole(tmp_path):
    (tmp_path / "table.csv").write_text("old")
    with pytest.raises(RuntimeError), filling(tmp_path) as draft:
        write_text("new", draft / "table.csv")
        raise RuntimeError
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"table.csv": "old"}


def test_the_wrong_kind_of_destination_is_named(tmp_path):
    (tmp_path / "file").write_text("kept")
    with pytest.raises(InputError, match="this is a folder"):
        write_text("new", tmp_path)
    with pytest.raises(InputError, match="not a folder"), filling(tmp_path / "file"):
        pass
    assert (tmp_path / "file").read_text() == "kept"


POOL = '{"gold": 3, "paths": ["So 3.", "So 4."]}\n'


@pytest.fixture
def shard(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shards").mkdir()
    (tmp_path / "shards" / "0.jsonl").write_text(POOL)
    (tmp_path / "soft.jsonl").symlink_to("shards/0.jsonl")
    (tmp_path / "hard.jsonl").hardlink_to("shards/0.jsonl")
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked" / "0.jsonl").symlink_to("../soft.jsonl")
    return tmp_path / "shards" / "0.jsonl"


@pytest.mark.parametrize("output", ["shards/../shards/0.jsonl", "soft.jsonl", "hard.jsonl"])
@pytest.mark.parametrize("given", ["shards/0.jsonl", "shards", "linked", ["none", "soft.jsonl"]])
def test_an_input_is_known_by_any_name(shard, given, output):
    with pytest.raises(InputError, match=f"{output}: .* would overwrite the input"):
        protect_inputs([None, given], [None, "new.jsonl", output])


def test_what_is_not_a_file_is_neither_refused_nor_read(shard):
    stream = iter([{"paths": []}])
    frame, texts = pd.DataFrame({"text": ["a"]}), ["", "a\0b", "long" * 9999]
    protect_inputs([None, "-", frame, texts, stream, [{"paths": []}], "/dev/null"], [shard])
    protect_inputs(["/dev/null", shard], ["/dev/null", "shards", "shards/new.jsonl"])
    assert list(stream) == [{"paths": []}]


@pytest.mark.parametrize("command", ["calibrate", "fit", "score"])
@pytest.mark.parametrize(
    "reads", ["soft.jsonl", "shards", "x.csv --gold soft.jsonl", "x --batch-input soft.jsonl"]
)
def test_no_command_writes_over_what_it_reads(cli, shard, command, reads):
    result = cli(command, *reads.split(), "--out", shard)
    assert (result.code, shard.read_text()) == (2, POOL)
    assert "would overwrite the input" in result.err


def test_a_file_redirected_to_standard_input_is_an_input(shard):
    with shard.open() as stdin:
        command = [ANSWER_CALIB, "calibrate", "-", "--out", shard]
        result = subprocess.run(command, stdin=stdin, capture_output=True)
    assert (result.returncode, shard.read_text()) == (2, POOL)
