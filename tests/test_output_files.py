import csv
import io

import pandas as pd
import pytest

from answer_calib import InputError
from answer_calib.io.files import csv_text, filling, write_text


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
