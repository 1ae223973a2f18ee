"""The pool file: round trips, damage, limits and streaming."""

import gzip
import io
import json
import sys
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from answer_calib.core.errors import InputError
from answer_calib.core.records import MAX_PATHS, Question
from answer_calib.io import lines
from answer_calib.io.load import load
from answer_calib.io.pool import read_pool, write_pool

ROW = b'{"paths": ["It is 18."]}\n'
both_readers = pytest.mark.parametrize("read", [read_pool, load])


@pytest.fixture
def saved(tmp_path):
    def save(data, name="pool.jsonl"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


def dumps(questions):
    return [question.model_dump() for question in questions]


scalars = st.none() | st.booleans() | st.integers() | st.text()
values = st.recursive(
    scalars | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=4,
)
unknown = st.dictionaries(st.text(max_size=3).map("x_".__add__), values, max_size=2)
paths = st.text() | st.builds(lambda text, more: {"text": text} | more, st.text(), unknown)


@settings(max_examples=40)
@given(st.lists(paths, max_size=3), unknown, st.sampled_from(["a.jsonl", "a.jsonl.gz"]))
def test_a_round_trip_keeps_everything(tmp_path_factory, paths, more, name):
    question = Question(id="q", paths=paths, single_paths={"cot": ""}, **more)
    file = tmp_path_factory.mktemp("trip") / name
    write_pool([question], file)
    assert dumps(read_pool(file)) == dumps([question])


def test_the_same_questions_give_the_same_bytes(tmp_path):
    write_pool([Question(id=1, paths=["é"], gold=None)], tmp_path / "a.gz")
    write_pool([Question(paths=[{"text": "é", "score": None}], id=1)], tmp_path / "b.gz")
    data = (tmp_path / "a.gz").read_bytes()
    assert data == (tmp_path / "b.gz").read_bytes()
    assert data[4:8] == bytes(4)  # gzip's time stamp
    expected = '{"format_version": 1, "id": 1, "paths": [{"text": "é"}]}\n'
    assert gzip.decompress(data).decode() == expected


@pytest.mark.parametrize("value", [float("nan"), "\ud83d", {1, 2}])
def test_a_failed_write_leaves_the_old_file(saved, value):
    file = saved(ROW)
    with pytest.raises(InputError, match="question 'bad'"):
        write_pool([Question(paths=["1"]), Question(id="bad", paths=["1"], note=value)], file)
    assert file.read_bytes() == ROW
    assert list(file.parent.iterdir()) == [file]


@both_readers
@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + ROW * 2,
        (b"\xef\xbb\xbf" + ROW) * 2,
        (ROW * 2).replace(b"\n", b"\r\n"),
        (ROW * 2).replace(b"\n", b"\r"),
        b"\n \n" + ROW + b"\n\t\n" + ROW + b"\n",
        (ROW * 2).rstrip(),
        gzip.compress(ROW, mtime=0) * 2,
        ROW + b'{"paths": ["It is 18."], "id": null, "single_paths": null, "format_version": 1}',
    ],
)
def test_harmless_differences(saved, read, data, caplog):
    assert dumps(read(saved(data))) == dumps(Question(id=i, paths=["It is 18."]) for i in (0, 1))
    assert not caplog.records


@both_readers
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"not json", "not valid JSON"),
        (b'{"paths": ["1"', "not valid JSON"),
        (b'{"paths": ["caf\xe9"]}', "not UTF-8"),
        (b'{"paths": ["1"]}\0\0', "NUL"),
        (b'{"paths": ["1"], "note": NaN}', "NaN"),
        (b'{"paths": [{"text": "1", "score": -Infinity}]}', "Infinity"),
        (rb'{"paths": ["\ud83d"]}', "lone surrogate"),
        (rb'{"paths": ["\udc00 on"]}', "lone surrogate"),
        (b'["1", "2"]', "expected a JSON object"),
        (b'{"id": 3}', "paths"),
        (b'{"paths": "18"}', "paths"),
        (b'{"paths": [{"text": "1", "score": "high"}]}', r"paths\[0\].score"),
        (b'{"paths": ["1"], "format_version": 2}', "newer"),
        (b'{"paths": ["1"], "format_version": "two"}', "format_version"),
    ],
)
def test_damage_is_named_by_file_line_and_cause(saved, read, line, cause):
    with pytest.raises(InputError, match=rf"pool\.jsonl, line 3: .*{cause}"):
        list(read(saved(ROW + b"\n" + line + b"\n")))


@both_readers
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"\n \n", "empty"),
        (ROW[:-5], "cut short"),
        (ROW.decode().encode("utf-16"), "not UTF-8"),
        (gzip.compress(ROW * 50, mtime=0)[:-9], "compressed data is cut short"),
        (gzip.compress(ROW, mtime=0)[:-8] + bytes(8), "compressed data is damaged"),
    ],
)
def test_unusable_files(saved, read, data, cause):
    with pytest.raises(InputError, match=rf"pool\.jsonl.*{cause}"):
        list(read(saved(data)))


@both_readers
def test_a_missing_file_and_a_folder(tmp_path, read):
    with pytest.raises(InputError, match=r"absent\.jsonl: No such file"):
        list(read(tmp_path / "absent.jsonl"))
    with pytest.raises(InputError, match="a folder"):
        list(read(tmp_path))


@both_readers
def test_a_last_line_torn_at_any_byte(saved, read, caplog):
    last = (
        r'{"paths": ["é 😀 \ud83d\ude00\n", {"text": "", "score": 0.5e0}], "x": [null, true, -1]}'
    )
    data = last.encode()
    for cut in range(1, len(data)):
        caplog.clear()
        assert len(list(read(saved(ROW * 2 + data[:cut])))) == 2, data[:cut]
        assert "line 3: the last line is cut short" in caplog.text


@both_readers
def test_the_limits_are_exact(saved, read, monkeypatch):
    def nested(depth):
        return saved(b'{"paths": [], "x": ' + b"[" * (depth - 1) + b"1" + b"]" * (depth - 1) + b"}")

    def wide(count):
        return saved(json.dumps({"paths": ["1"] * count}).encode())

    assert len(list(read(nested(lines.MAX_NESTING)))) == 1
    for depth in (lines.MAX_NESTING + 1, 100_000):
        with pytest.raises(InputError, match="line 1: nested more than 200"):
            list(read(nested(depth)))
    assert len(next(read(wide(MAX_PATHS))).paths) == MAX_PATHS
    with pytest.raises(InputError, match="line 1: more than 10,000 paths"):
        list(read(wide(MAX_PATHS + 1)))
    monkeypatch.setattr(lines, "MAX_LINE", len(ROW) - 1)
    assert len(list(read(saved(ROW.replace(b"\n", b"\r\n") * 2)))) == 2
    with pytest.raises(InputError, match="line 2: over 24 characters"):
        list(read(saved(ROW + b" " + ROW)))


class Endless(io.RawIOBase):
    """A pipe that repeats itself for ever."""

    def __init__(self, data):
        self.data, self.served = data, 0

    def readable(self):
        return True

    def readinto(self, buffer):
        data = self.data * (len(buffer) // len(self.data))
        buffer[: len(data)] = data
        self.served += len(data)
        return len(data)


@both_readers
def test_reading_does_not_wait_for_the_end(read, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(Endless(ROW))))
    assert next(read("-")).where == "standard input, line 1"


@both_readers
def test_an_endless_line_is_refused_at_the_limit(read, monkeypatch):
    pipe = Endless(b"x")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(pipe)))
    with pytest.raises(InputError, match="line 1: over 64,000,000 characters"):
        next(read("-"))
    assert pipe.served < 1.01 * lines.MAX_LINE


@both_readers
def test_nothing_is_kept_between_questions(saved, read):
    def peak(count):
        file = saved(b"".join(b'{"id": "q%d", "paths": ["%d"]}\n' % (i, i) for i in range(count)))
        tracemalloc.start()
        try:
            assert sum(1 for _ in read(file)) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(500) * 1.5 > peak(5000)


def test_gold_under_another_key_is_pointed_out_and_not_guessed(saved, caplog):
    file = saved(b'{"paths": ["18"], "answer": 18, "cut_short_by": "lead"}\n')
    assert next(load(file)).gold is None
    assert "columns={'gold': 'answer'}" in caplog.text
    question = next(load(file, columns={"gold": "answer"}))
    assert (question.gold, question.cut_short_by) == ("18", "lead")


@pytest.mark.parametrize(
    ("written", "usable"),
    [
        ({"reward": -3, "steps": [0.9, None, 0.4]}, {"reward": -3.0, "steps": [0.9, 0.4]}),
        ({"passed": True, "note": "fine", "steps": [], "huge": 10**400}, {"passed": 1.0}),
        ({"nested": {"a": 1}, "words": ["a", 1], "missing": None}, None),
        ("red", None),
        ([1, 2], None),
        (7, None),
        (None, None),
    ],
)
def test_signals_of_any_type_are_written_back_whole(tmp_path, written, usable):
    record = {"format_version": 1, "id": 0, "paths": [{"text": "18", "signals": written}]}
    (tmp_path / "in.jsonl").write_text(json.dumps(record) + "\n")
    (question,) = read_pool(tmp_path / "in.jsonl")
    assert question.paths[0].signals == usable
    write_pool([question], tmp_path / "out.jsonl")
    assert json.loads((tmp_path / "out.jsonl").read_text()) == record
