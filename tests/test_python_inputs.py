"""The values that a Python caller really has: frames, Series, arrays, and NumPy's scalars."""

import gc
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fake_server import serving, sums

from answer_calib import (
    InputError,
    Question,
    calibrate,
    calibrate_file,
    choose,
    fit,
    load,
    read_answer,
    run,
    write_pool,
)

P = ["The answer is 18.", "So 18.", "The answer is 26."]


@pytest.mark.parametrize(
    "paths",
    [
        iter(P),
        np.array(P),
        pd.Series(P, index=[7, 5, 6]),
        pd.Series(P, index=["gpt", "llama", "qwen"]),
        pd.Series(P, index=["CoT_0", "CoT_1", "CoT_2"]),
        pd.Series({"question": "How many?", "gold": "26", "paths": np.array(P)}),
        {"paths": pd.Series(P), "single_paths": np.nan},
        [{"answer": np.int64(18)}, {"answer": np.float32(18)}, {"answer": 26}],
        [{"text": text, "answer": np.nan} for text in P],
    ],
)
def test_paths_in_any_ordered_container(paths):
    decision = calibrate(paths)
    assert (decision.answer, decision.path, decision.n) == ("18", 0, (2, 2, 1))


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (pd.DataFrame({"paths": [P]}), "calibrate_file"),
        (pd.DataFrame({"text": P, "answer": 26}), "calibrate_file"),
        (pd.Series({"question": "9 x 2?", "gold": "26", "a": P[0]}), "no 'paths' among"),
        (pd.Series({"Correct Answer": "26", "CoT_0": P[0]}), "no 'paths' among"),
        (b"18", "list of paths"),
        (Path("pool.jsonl"), "calibrate_file"),
        (set(P), "not a set"),
        ({"paths": frozenset(P)}, "not a frozenset"),
        (None, "list of paths"),
        ([b"18"], "a path is a string"),
    ],
)
def test_what_would_be_misread_is_refused(paths, message):
    with pytest.raises(InputError, match=message):
        calibrate(paths)


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, {"text": None}])
def test_a_missing_path_abstains(missing):
    decision = calibrate([missing, *P])
    assert (decision.answer, decision.path, decision.confidence) == ("18", 1, 0.5)
    (loaded,) = calibrate_file([{"paths": [missing, *P]}])
    assert loaded.D == decision.D


def test_a_frames_records_and_the_long_table_agree():
    frame = pd.DataFrame({"text": P, "verified": [0, None, 3], "checks": 3})
    (loaded,) = calibrate_file(frame.assign(id=1))
    assert loaded.m == (0, None, 3)
    assert calibrate(frame.to_dict("records")).D == loaded.D


@pytest.mark.parametrize("kind", [list, tuple, np.array, pd.Series, iter])
def test_choices_in_any_container(kind):
    choices = ["red", "blue"]
    assert calibrate(["It is blue."], choices=kind(choices), question=np.nan).answer == "B"
    assert read_answer("It is blue.", choices=kind(choices), question=np.nan).answer == "B"


def test_read_answer_takes_what_calibrate_takes():
    assert read_answer("So it is 7.", choices={"A": 5, "B": 7}).answer == "B"
    assert read_answer(None) == read_answer(np.nan) == read_answer(pd.NA) == read_answer("")
    assert read_answer(None, finish_reason="content_filter").reason == "refused"
    with pytest.raises(InputError, match="text"):
        read_answer(P)


WIDE = {
    "pool": ({"paths": [["So 1."], ["So 2."], ["So 3."]]}, None),
    "renamed": ({"paths": [["So 1."], ["So 2."], ["So 3."]], "Key": 1}, {"gold": "Key"}),
    "numbered": ({"cot_1": ["So 1.", "So 2.", "So 3."]}, None),
    "search": ({"problem": "?", "completions": [["So 1."], ["So 2."], ["So 3."]]}, None),
}


@pytest.mark.parametrize("name", [None, "row"])
@pytest.mark.parametrize("index", [[0, 1, 2], ["u", "v", "w"]])
@pytest.mark.parametrize(("cells", "columns"), WIDE.values(), ids=WIDE)
def test_decisions_join_back_to_a_filtered_frame(cells, columns, index, name):
    frame = pd.DataFrame(cells, index=pd.Index(index, name=name)).iloc[[2, 1]]
    decided = {d.id: d.answer for d in calibrate_file(frame, columns=columns)}
    assert decided == {index[2]: "3", index[1]: "2"}


def test_labels_neither_group_nor_replace_ids():
    def ids(cells, index):
        return [(q.id, len(q.paths)) for q in load(pd.DataFrame(cells, index=index))]

    assert ids({"question": ["a", "b", "a"], "text": P}, [7, 8, 9]) == [(0, 2), (1, 1)]
    assert ids({"paths": [P, P]}, [5, 5]) == [(0, 3), (1, 3)]
    assert ids({"id": ["a", "b"], "paths": [P, P]}, [7, 8]) == [("a", 3), ("b", 3)]


def test_scores_are_taken_by_position():
    ballot = calibrate([*P, "I cannot tell."]).ballot
    assert choose(ballot, pd.Series([0.1, 0.2, 0.7, 0], index=[2, 1, 0, 3])).path == 2
    assert choose(ballot, iter([-1e-17, 1 + 1e-15, 0.5, np.nan])).path == 1


@pytest.mark.parametrize("bad", [30, -0.1, np.nan, np.inf, None, pd.NA, "0.5"])
def test_a_score_outside_0_to_1_is_refused(bad):
    with pytest.raises(InputError, match="path 1's score must be from 0 to 1"):
        choose(calibrate(P).ballot, [0.5, bad, 0.5])


@pytest.mark.parametrize("scores", [[1, 1], [1] * 4, {"18": 1, "26": 0, None: 0}])
def test_a_score_is_needed_for_each_path(scores):
    with pytest.raises(InputError, match="needs 3 scores"):
        choose(calibrate(P).ballot, scores)


def test_to_dict_is_the_command_lines_row(cli, tmp_path):
    write_pool([Question(id="q", paths=P)], pool := tmp_path / "pool.jsonl")
    row = {"id": "q", "answer": "18", "path": 0, "confidence": 2 / 3, "tie": False}
    assert [d.to_dict() for d in calibrate_file(pool)] == [row]
    assert cli("calibrate", pool).out == json.dumps(row) + "\n"


@pytest.mark.parametrize(
    "options", [{"method": "frist"}, {"method": len}, {"alpha": 2}, {"protocol": "Paper"}]
)
def test_options_are_checked_before_the_first_decision(options):
    with pytest.raises(InputError, match=next(iter(options))):
        calibrate_file([{"paths": P}], **options)


@pytest.mark.parametrize("function", [calibrate_file, fit])
def test_a_misspelt_keyword_names_the_function_called(function):
    with pytest.raises(TypeError, match=rf"{function.__name__}\(\).*colums"):
        function([{"paths": P}], colums={})


def test_dates_are_written_as_text(tmp_path):
    frame = pd.DataFrame({"paths": [P, P], "when": [pd.Timestamp("2020-01-02"), pd.NaT]})
    write_pool(load(frame), pool := tmp_path / "pool.jsonl")
    assert [q.model_extra["when"] for q in load(pool)] == ["2020-01-02T00:00:00", None]


@pytest.mark.parametrize("records", [[{"paths": P}], pd.DataFrame({"paths": [P]})])
def test_write_pool_says_to_load_first(records, tmp_path):
    with pytest.raises(InputError, match=r"write_pool\(load"):
        write_pool(records, tmp_path / "pool.jsonl")
    assert not list(tmp_path.iterdir())


@pytest.fixture
def server(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "VERIFIER_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    with serving() as server:
        yield server


@pytest.fixture
def go(server, tmp_path):
    usual = {"model": "m", "base_url": server.url, "out": tmp_path / "pool.jsonl", "paths": 3}
    return lambda questions, **options: run(questions, **usual | options)


@pytest.mark.parametrize("name", ["w.csv", "w.TSV.gz", "w.parquet", "w.xlsx"])
def test_a_pool_is_not_named_as_another_format(go, server, tmp_path, name):
    with pytest.raises(InputError, match="JSON Lines"):
        write_pool([Question(paths=P)], tmp_path / name)
    with pytest.raises(InputError, match="JSON Lines"):
        go(sums(1), out=tmp_path / name)
    assert not server.bodies and not list(tmp_path.iterdir())


def test_run_takes_questions_in_any_container(go):
    frame = pd.DataFrame(sums(2), index=[7, 9])
    texts, first = frame["question"], go(frame)
    for questions, ids in [
        (texts, [7, 9]),
        (frame.drop(columns="id"), [7, 9]),
        (np.array(list(texts)), [0, 1]),
        (iter(texts), [0, 1]),
        (load(first.questions), ["q0", "q1"]),
        (frame.iloc[0], ["q0"]),
    ]:
        again = go(questions)
        assert again.usage.calls == 0
        assert [(q.id, q.question) for q in again.questions] == [*zip(ids, texts, strict=False)]


def test_numpy_scalars_make_the_same_run(go):
    counts = {"seed": 3, "max_tokens": 50, "paths": 3, "limit": 1, "concurrency": 2, "shots": 2}
    first = go(sums(2), temperature=0.7, alpha=0.3, extra_body={"top_k": 5}, **counts)
    scalars = {name: np.int64(count) for name, count in counts.items()}
    scalars |= {"temperature": np.float32(0.7), "alpha": np.float32(0.3)}
    again = go(sums(2), extra_body={"top_k": np.int64(5)}, **scalars)
    assert (again.usage.calls, again.questions) == (0, first.questions)


@pytest.mark.parametrize(
    "option", [{"paths": "3"}, {"paths": 2.5}, {"seed": None}, {"temperature": "hot"}]
)
def test_an_option_of_the_wrong_type_is_named(go, option):
    with pytest.raises(InputError, match=f"{next(iter(option))}= must be a"):
        go(sums(1), **option)


def test_run_closes_its_connections(go):
    gc.collect()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ResourceWarning)
        go(sums(2), verifier="other")
        gc.collect()
    assert not [w for w in caught if w.category is ResourceWarning]
