import csv
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest

from answer_calib import InputError, compare, score, write_pool

ANSWER_CALIB = Path(sys.executable).with_name("answer-calib")


@pytest.mark.parametrize(
    "cell", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "\r=1", "-1\n=2"]
)
def test_a_formula_is_written_as_text(cell, tmp_path):
    pool = [{"id": name, "gold": 3, "paths": ["So 3."]} for name in (cell, "x\r=1", "-3.5")]
    score(pool, metrics="accuracy", prefix="=", out=tmp_path / "scores.csv")
    with open(tmp_path / "scores.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["id", "path", "'=accuracy"]
    assert [row[0] for row in rows] == [f"'{cell}", "x\r=1", "-3.5"]


def test_the_wrong_kind_of_destination_is_named(tmp_path):
    (tmp_path / "file").write_text("kept")
    with pytest.raises(InputError, match="this is a folder"):
        write_pool([], tmp_path)
    with pytest.raises(InputError, match="not a folder"):
        compare([{"gold": 3, "paths": ["So 3.", "So 4."]}], tmp_path / "file")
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
@pytest.mark.parametrize("given", ["shards/0.jsonl", "shards", "linked", "none soft.jsonl"])
def test_an_input_is_known_by_any_name(cli, shard, given, output):
    result = cli("calibrate", *given.split(), "--out", output)
    assert f"{output}: writing this would overwrite the input" in result.err
    assert shard.read_text() == POOL


def test_what_is_not_an_input_may_be_written(cli, shard):
    records = [{"id": text, "gold": 3, "paths": ["So 3."]} for text in ("a\0b", "long" * 9999)]
    for source in (records, iter(records), pd.DataFrame(records)):
        assert score(source, metrics="accuracy", out="scores.csv").accuracy.tolist() == [1, 1]
    for out in ("/dev/null", "shards/new.jsonl"):
        assert cli("calibrate", "shards", "--out", out).code == 0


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


@pytest.fixture
def ordinary_folder():
    """A folder of a user whom permissions bind, as they do not bind root."""
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder)
    finally:
        os.seteuid(user)


@pytest.mark.parametrize("locked", ["pool.jsonl", "."])
def test_what_is_read_only_is_named_and_kept(ordinary_folder, locked):
    file = ordinary_folder / "pool.jsonl"
    file.write_text("old")
    (ordinary_folder / locked).chmod(0o555)
    with pytest.raises(InputError, match=f"^{file}: cannot be written: Permission denied$"):
        write_pool([], file)
    assert (file.read_text(), os.listdir(ordinary_folder)) == ("old", ["pool.jsonl"])


def no_room():
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))


@pytest.mark.parametrize(("out", "named"), [(["--out", "a"], "a"), ([], "standard output")])
def test_a_full_disk_names_the_output(shard, out, named, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # the limit would cut cached modules short
    with open("printed", "w") as stdout:
        command = [ANSWER_CALIB, "calibrate", shard, *out]
        result = subprocess.run(
            command, stdout=stdout, stderr=subprocess.PIPE, text=True, preexec_fn=no_room
        )
    assert result.stderr == f"answer-calib: error: {named}: cannot be written: File too large\n"
    assert (result.returncode, list(Path().glob(".partial*")), Path("a").exists()) == (2, [], False)


def stop_when(ready, number, command, **options):
    """Send the signal `number` to a command once it is `ready`, and return its children then."""
    with psutil.Popen([ANSWER_CALIB, *command], stderr=subprocess.PIPE, **options) as process:
        try:
            while not ready(process):
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.05)
            children = process.children(recursive=True)
            process.send_signal(number)
            assert process.wait(60) == 128 + number
        finally:
            if process.is_running():
                process.kill()
        assert process.stderr.read() == b"answer-calib: interrupted\n"
    return children


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_stopped_command_leaves_no_draft(tmp_path, number):
    (tmp_path / "out.jsonl").write_text("old")
    stop_when(
        lambda process: any(tmp_path.glob(".partial-*/out.jsonl")),
        number,
        ["calibrate", "-", "--out", tmp_path / "out.jsonl"],
        stdin=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # as nohup would ignore SIGHUP
    )
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"out.jsonl": "old"}


def test_a_stopped_report_leaves_no_kernel_and_no_file(tmp_path, release_dir):
    def both_started(process):
        return sum("ipykernel_launcher" in c.cmdline() for c in process.children()) == 2

    command = ["reproduce", "--source", release_dir, "--out", tmp_path]
    env = os.environ | {"TMPDIR": str(tmp_path)}
    kernels = stop_when(both_started, signal.SIGTERM, command, env=env)
    assert not any(kernel.is_running() for kernel in kernels)
    assert not list(tmp_path.iterdir())
