"""Wide and long tables, in every container and as people save them."""

import csv
import gzip
import io
import json
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from answer_calib import InputError, Question, calibrate_file, load

EGGS, SUM = 'Zoé has 9 eggs, at "2" each; how much?', "3 + 4?"
WIDE = [
    ["id", "Question", "Correct Answer", "CoT_0", "Steps_0", "CoT_1", "Steps_1"],
    ["007", EGGS, "18", "9 * 2 = 18.\nSo 18.", "2", "It is 26.", "1"],
    ["NA", SUM, "7", "It is 7.", "1", "None", "1"],
]
LONG = [
    ["question_id", "problem", "ground_truth", "sample", "response"],
    ["007", EGGS, "18", "0", "9 * 2 = 18.\nSo 18."],
    ["NA", SUM, "7", "0", "It is 7."],
    ["007", EGGS, "18.0", "1", "It is 26."],
    ["NA", "", "", "1", "None"],
]
EXPECTED = [
    ("007", EGGS, "18", ["9 * 2 = 18.\nSo 18.", "It is 26."]),
    ("NA", SUM, "7", ["It is 7.", "None"]),
]
forms = pytest.mark.parametrize("table", [WIDE, LONG], ids=["wide", "long"])


def as_csv(table, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(table)
    return text.getvalue()


def records(table):
    return [dict(zip(table[0], row, strict=True)) for row in table[1:]]


def summary(questions):
    return [(q.id, q.question, q.gold, [path.text for path in q.paths]) for q in questions]


@pytest.fixture
def read(tmp_path):
    def read(data, name="table.csv", **options):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return list(load(tmp_path / name, **options))

    return read


SAVED = {
    "clean": as_csv,
    "byte-order mark": lambda t: "\ufeff" + as_csv(t),
    "CRLF": lambda t: as_csv(t).replace("\n", "\r\n"),
    "CR": lambda t: as_csv(t).replace("\n", "\r"),
    "semicolons": lambda t: as_csv(t, delimiter=";"),
    "tabs": lambda t: as_csv(t, delimiter="\t"),
    "all quoted": lambda t: as_csv(t, quoting=csv.QUOTE_ALL),
    "upper case": lambda t: as_csv([[name.upper().replace("_", " ") for name in t[0]], *t[1:]]),
    "spaces": lambda t: as_csv([[f" {cell} " for cell in row] for row in t]),
    "blank rows": lambda t: as_csv([[], t[0], [""] * 5, *t[1:], [], [" "]]),
    "blank columns": lambda t: as_csv([["", *row, "", ""] for row in t]),
    "reversed columns": lambda t: as_csv([row[::-1] for row in t]),
    "no last line ending": lambda t: as_csv(t).rstrip(),
    "Windows-1252": lambda t: as_csv(t, lineterminator="\r\n").encode("cp1252"),
    "UTF-16": lambda t: as_csv(t, delimiter="\t").encode("utf-16"),
    "UTF-16, big-endian": lambda t: ("\ufeff" + as_csv(t)).encode("utf-16-be"),
    "gzip": lambda t: gzip.compress(as_csv(t).encode()),
}


@forms
@pytest.mark.parametrize("how", SAVED)
def test_saved_differently_reads_the_same(read, table, how, caplog):
    assert summary(read(SAVED[how](table))) == EXPECTED
    assert not caplog.records


@forms
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("title", ["Results", "[draft] Answers, second try", "sep=;", "a,b,,,,,"])
def test_a_title_is_reported_and_left_out(read, table, delimiter, title, caplog):
    assert summary(read(f"{title}\n\n{as_csv(table, delimiter=delimiter)}")) == EXPECTED
    assert "line 1: above the header" in caplog.text


@forms
@pytest.mark.parametrize(
    ("more", "warning"),
    [
        (lambda t: as_csv(t[:1]), "repeats the header"),
        (lambda t: "Total,,25" + "," * (len(t[0]) - 3) + "\n", "totals"),
        (lambda t: ",,25" + "," * (len(t[0]) - 3) + "\n", "neither a question nor a path"),
        (lambda t: "Exported on Monday\n", "footnote"),
        (lambda t: "q3,What", "cut short"),
        (lambda t: 'q3,Why?,1,"Because\nof', "cut short"),
    ],
)
def test_a_row_that_is_left_out_is_reported(read, table, more, warning, caplog):
    assert summary(read(as_csv(table) + more(table))) == EXPECTED
    assert warning in caplog.text


@forms
def test_every_container_reads_the_same(read, table, monkeypatch):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame(records(table))
    files = {
        "a.jsonl": "".join(json.dumps(row) + "\n" for row in records(table)).encode(),
        "a.json": json.dumps(records(table)).encode(),
        "b.json": json.dumps(records(table), indent=2).encode(),
        "a.parquet": frame.to_parquet(),
        "a.tsv": as_csv(table, delimiter="\t").encode(),
    }
    for name, data in files.items():
        assert summary(read(data, name)) == EXPECTED, name
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        assert summary(load("-")) == EXPECTED, name
    indexed = frame.set_index(table[0][0])
    for source in (frame, frame.convert_dtypes(), indexed, records(table), iter(records(table))):
        assert summary(load(source)) == EXPECTED


cell_text = st.text(st.sampled_from("a1é😀 \n\t,;|\"'[{=\u2028"), min_size=1).map("x{}x".format)


@settings(max_examples=40)
@given(st.lists(st.lists(cell_text, min_size=3, max_size=3), min_size=1), st.sampled_from(",;\t|"))
def test_any_text_survives_csv(tmp_path_factory, rows, delimiter):
    file = tmp_path_factory.mktemp("any") / "table.csv"
    file.write_bytes(
        as_csv([["question", "path 1", "path 2"], *rows], delimiter=delimiter).encode()
    )
    assert [[q.question, *(path.text for path in q.paths)] for q in load(file)] == rows


@pytest.mark.parametrize("gold", [18, 18.0, "18", " 18 ", np.int64(18), "So 18.\n#### 18", ["18"]])
def test_gold_however_it_is_typed(gold):
    assert next(load([{"gold": gold, "responses": ["1", "2"]}])).gold == "18"


def test_lists_in_cells(read):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame({"answer": [18], "responses": [["It's 18", "26"]], "scores": [[1, 0.5]]})
    arrays = pd.read_parquet(io.BytesIO(frame.to_parquet()))
    for (question,) in (read(frame.to_csv()), read(frame.to_parquet(), "a.parquet"), load(arrays)):
        assert [(path.text, path.score) for path in question.paths] == [("It's 18", 1), ("26", 0.5)]
        assert question.gold == "18"
    with pytest.raises(InputError, match="write it as JSON"):
        read(arrays.to_csv())


def test_a_pool_saved_as_parquet(read):
    pytest.importorskip("pyarrow")
    pool = [
        {"paths": [{"text": "A", "verified": 1, "checks": 3}], "choices": {"A": "x", "B": "y"}},
        {"paths": [{"answer": "C"}], "choices": {"C": "z"}},
    ]
    found = read(pd.DataFrame(pool).to_parquet(), "pool.parquet")
    assert [q.model_dump() for q in found] == [q.model_dump() for q in load(pool)]


def test_numbered_columns_line_up_by_number(read):
    header = "Path 10,Path 2,Path 1,path_2_score,Verified 1,Verified 10,Checks,Score,Output\n"
    (question,) = read(header + "c,b,a,50%,1,2.0,3,99,b\n")
    found = [(path.text, path.score, path.verified, path.checks) for path in question.paths]
    assert found == [("a", None, 1, 3), ("b", 0.5, None, 3), ("c", None, 2, 3)]


@pytest.mark.parametrize("header", ["path,path,path", "response,response_2,response_3"])
def test_a_first_column_without_a_number_is_a_path_too(read, header):
    assert summary(read(f"{header}\n1,2,3\n")) == [(0, None, None, ["1", "2", "3"])]


def test_a_long_cell_is_read_and_the_processs_limit_is_left_alone(read):
    limit = csv.field_size_limit()
    (question,) = read(as_csv([["cot1", "cot2"], ["a", ("b" * 9999 + "\n") * 30 + "c"]]))
    assert (len(question.paths[1].text), csv.field_size_limit()) == (300_001, limit)


def test_blank_paths(read, caplog):
    found = read("question,cot1,cot2,cot3\nA?,a,,c\nB?,a,,\nC?,,,\nD?,a\n")
    assert [texts for *_, texts in summary(found)] == [["a", "", "c"], ["a"], [], ["a"]]
    assert "line 4: every path of the question is blank" in caplog.text


def test_json_rows_need_not_have_the_same_keys():
    rows = [{"cot_0": "a"}, {"cot_0": "a", "cot_1": "b", "gold": 1}]
    assert summary(load(rows)) == [(0, None, None, ["a"]), (1, None, "1", ["a", "b"])]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "é",
        "×",
        "£5",
        "it\N{RIGHT SINGLE QUOTATION MARK}s",
        "Größe: 5 €",
        "¿Qué año?",
        "ÇÃO",
        "søster på",
        "½ °C",
        "“À côté”",
    ],
)
def test_a_short_file_in_any_of_the_encodings(read, text, encoding):
    (question,) = read(f"cot1,cot2\na,{text}\n".encode(encoding))
    assert question.paths[1].text == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("答案是北京", "gbk"), ("Ответ: Москва", "cp1251"), ("정답은 서울입니다", "cp949")],
)
def test_another_code_page_is_refused(read, text, encoding):
    with pytest.raises(InputError, match=r"looks like \w+ text; save the file as UTF-8"):
        read(f"cot1,cot2\n{text},{text}\n".encode(encoding))


def test_windows_1252_that_starts_late(read):
    table = "cot1,cot2\n" + "It is 4.,The answer is 5.\n" * 3000 + "a,café\n"
    assert read(table.encode("cp1252"))[-1].paths[1].text == "café"


def test_each_column_that_could_hold_the_paths_gets_a_hint(read):
    with pytest.raises(InputError, match=r"'text': 'reasoning'} or .*'text': 'response'}"):
        read("id,reasoning,response\n1,Hm.,4\n")


def test_utf8_that_starts_late_is_still_utf8_and_anything_else_is_named(read):
    table = "cot1,cot2\n" + f"a,{'b' * 10**6}\n" * 5 + "a,café\n"
    assert read(table)[-1].paths[1].text == "café"
    with pytest.raises(InputError, match="line 7: this is not UTF-8"):
        read(table.encode("cp1252"))


@pytest.mark.parametrize("key", ["id", "question"])
@pytest.mark.parametrize(
    "last",
    [
        *("Total,,,1.1", "TOTAL:,,14,1.1", "Average,4,,0.37", ",,,1.1", "sum,,14,1.1"),
        *("Total reward,,,1.1", "合计,,,1.1", "Std dev,,,0.46", "Source: our run,,,"),
    ],
)
def test_totals_do_not_change_a_long_tables_choice(tmp_path, key, last):
    rows = f"{key},gold,response,reward\nq,4,4,0.9\nq,4,5,0.1\nq,4,5,0.1\n{last}\n"
    (tmp_path / "a.csv").write_text(rows)
    assert [decision.answer for decision in calibrate_file(tmp_path / "a.csv")] == ["4"]


@pytest.mark.parametrize(
    "units", [",kg,kg,kg", "(text),(kg),(kg),(kg)", "text,int,str,str", "-,,s,"]
)
@pytest.mark.parametrize(
    "totals",
    [
        *("Total,11,11,12", "Sum,11,,", "Grand total,,,", "Mean (n=2),5.5,#DIV/0!,-"),
        *("Accuracy,,100%,50%", "Total correct,,2,1"),
    ],
)
def test_units_and_totals_are_not_questions(read, units, totals):
    found = read(
        f"question,gold,cot1,cot2\n{units}\nTotal of 2 and 2?,4,4,5\nsum,7,7,7\n{totals}\n"
    )
    assert [question.gold for question in found] == ["4", "7"]


def test_numbers_from_a_spreadsheet_with_decimal_commas(read):
    rows = "1.001;2,5;x;0,25;1.204\n1.001;2,5;y;n/a;\nb;1.234,5;2,5;1;7\nc;#NAME?;z;0;7\n"
    a, b, c = read("id;gold;text;score;tokens\n" + rows)
    assert [(path.score, path.tokens) for path in a.paths] == [(0.25, 1204), (None, None)]
    assert (a.id, a.gold, b.gold, b.paths[0].text, c.gold) == (
        "1.001",
        "2.5",
        "1234.5",
        "2.5",
        None,
    )
    assert read('gold,cot1,cot2\n"2,5",a,b\n')[0].gold == "2,5"


@pytest.mark.parametrize(
    ("golds", "expected"),
    [
        (["1,125", "1.125", "2,5"], ["1.125", "1125", "2.5"]),
        (["1,125", "1.125", "2.5"], ["1,125", "1.125", "2.5"]),
        (["1.125", "7"], ["1.125", "7"]),
        (["1,125", "7"], None),
        (["1.125", "2,5", "2.5"], None),
    ],
)
def test_one_decimal_mark_for_a_whole_file(read, golds, expected):
    table = "gold;cot1;cot2\n" + "".join(f"{gold};a;b\n" for gold in golds)
    if expected:
        assert [question.gold for question in read(table)] == expected
    else:
        with pytest.raises(InputError, match=f"line 2: the mark in '{golds[0]}' could be"):
            read(table)


def test_an_answer_that_varies_is_the_paths_own(read):
    (question,) = read("id,response,answer\n1,So 18.,18\n1,So 26.,26\n")
    assert (question.gold, [path.answer for path in question.paths]) == (None, ["18", "26"])
    (question,) = read("id,gold,answer\n1,18,The answer is 18.\n1,18,007\n")
    assert [(p.text, p.answer) for p in question.paths] == [
        ("The answer is 18.", None),
        ("", "007"),
    ]


@pytest.mark.parametrize(
    ("table", "hint", "columns"),
    [
        ("id,text,answer\n1,a,5\n1,b,5\n", "--column gold=answer", {"gold": "answer"}),
        ("id,text,answer,gold\n1,a,5,5\n1,b,5,5\n", "--column answer= ", {"answer": ""}),
        ("id,gold,text,output\n1,5,a,x\n1,5,b,x\n", "--column text=text", {"text": "text"}),
        ("gold,cot1,cot2,output1,output2\n5,a,b,x,x\n", "--column 'text=cot*'", {"text": "cot*"}),
        ("gold,target,cot1,cot2\n5,6,a,b\n", "--column gold=gold", {"gold": "gold"}),
        ("gold,Try 1,Try 2\n5,a,b\n", "--column text=NAME", {"text": "try"}),
        ("gold,gpt,llama\n5,a,b\n", "--column text=NAME", {"text": ["GPT", "llama"]}),
        ("id,gold,sample,said\n1,5,0,a\n1,5,1,b\n", "--column text=NAME", {"text": "said"}),
        ("item,gold,text\n1,5,a\n1,5,b\n", "--column id=NAME", {"id": "item"}),
        ("id,question,gold,text\n1,Q,5,a\n2,Q,5,b\n", "--column id= ", {"id": ""}),
        ("id,gold,text,score\n1,5,a,good\n1,5,b,bad\n", "--column score=", {"score": ""}),
    ],
)
def test_an_unclear_table_names_the_option_that_settles_it(
    read, cli, tmp_path, table, hint, columns
):
    (question,) = read(table, columns=columns)
    assert hint in cli("calibrate", tmp_path / "table.csv").err
    assert question.gold == "5"
    assert [(path.text, path.answer) for path in question.paths] == [("a", None), ("b", None)]


@pytest.mark.parametrize(
    ("data", "name", "cause"),
    [
        ("id,text\n1,a\n1,b, c\n", "a.csv", "line 3: 3 cells under a header of 2"),
        ('id,text\n1,"a\n1,b\n', "a.csv", "line 2: not valid CSV"),
        ('id,text\n1,"say "a" now"\n', "a.csv", "line 2: not valid CSV"),
        ("id,text\n1,a\n,b\n", "a.csv", "line 3: 'id' is blank"),
        ("id,gold,text\n1,5,a\n1,6,b\n", "a.csv", "line 3: the gold is '6', but it is '5'"),
        ("id,text\n1,So\nit is 4\n1,b\n", "a.csv", "line 3: .* a line break needs quotes"),
        ("id,text\n", "a.csv", "no whole row"),
        (",,\n", "a.csv", "empty"),
        ("id,text\n" + "1,a\n" * 10_001, "a.csv", "line 10002: more than 10,000 paths"),
        ('{"responses": ["a", "b"], "scores": [1]}', "a.jsonl", "has 1 values for 2 paths"),
        ('{"id": 1, "text": "a"}\n{"id": 1}\n', "a.jsonl", "line 2: there is no 'paths'"),
        ("[]", "a.json", "empty"),
        ("[{}]", "a.json", "no questions"),
        ('[{"paths": ["a"]}, 3]', "a.json", "item 1: expected a JSON object"),
        ('[\n{"paths": ["a"]},\n]', "a.json", "trailing comma at line 3"),
        (b"PAR1 and no more", "a.parquet", "(damaged|'parquet' extra)"),
        (b"PK\x03\x04", "a.xlsx", "save the sheet as CSV"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_broken_table_names_the_cause(read, data, name, cause):
    with pytest.raises(InputError, match=cause):
        read(data, name)


def test_mistaken_options_and_sources(read):
    with pytest.raises(InputError, match="'golden' is not a role"):
        read(as_csv(WIDE), columns={"golden": "id"})
    with pytest.raises(InputError, match="'Key'} matches no column; the columns are 'id'"):
        read(as_csv(WIDE), columns={"gold": "Key"})
    with pytest.raises(InputError, match="not a batch's output"):
        read(as_csv(WIDE), batch_input=[])
    for source, cause in [
        (["18"], "expected a dict"),
        (7, "expected a file"),
        ([], "no questions"),
    ]:
        with pytest.raises(InputError, match=cause):
            list(load(source))


@pytest.mark.parametrize("cost", ["$0.0015", "US$ 0.0015", "0.0015 USD", "0,0015 $"])
def test_a_cost_may_be_formatted_as_dollars(cost):
    (question,) = load([{"id": 1, "response": "So 4.", "model": "small", "cost": cost}])
    assert question.paths[0].cost == 0.0015


def test_a_table_says_what_each_models_path_cost(read, caplog):
    long = "id,model,response,Cost\n1,small,So 4.,0.00002\n1,large,So 5.,1.5e-3\n"
    wide = {"responses": ["So 4.", "So 5."], "models": ["small", "large"], "costs": [2e-5, 0.0015]}
    for (question,) in (read(long), load([wide])):
        assert [(p.model, p.cost) for p in question.paths] == [("small", 2e-5), ("large", 0.0015)]
    assert not caplog.text
    (question,) = load([{"responses": ["So 4.", "So 5."], "cost": 3}])
    assert [path.cost for path in question.paths] == [None, None]
    (question,) = read("id,response,cost\n1,So 4.,high\n1,So 5.,yes\n")
    assert [path.cost for path in question.paths] == [None, None]
    assert "'cost' is not a number for each path: not used" in caplog.text


def test_choices(read):
    for choices in (["x", "y"], {"label": ["A", "B"], "text": ["x", "y"]}, "['x', 'y']"):
        question = next(load([{"options": choices, "responses": ["A"]}]))
        assert question.choices == {"A": "x", "B": "y"}
    (question,) = read("Opt a,Opt b,gold,cot1,cot2\nx,y,1,A,B\n", columns={"choices": "Opt *"})
    assert question.choices == {"A": "x", "B": "y"}


def test_questions_pass_through_and_records_are_not_changed():
    record = {"paths": ["a"], "format_version": 1}
    assert summary(load([record])) == summary(load(iter([Question(paths=["a"])])))
    assert record == {"paths": ["a"], "format_version": 1}


def test_gold_from_another_file(caplog):
    pool = [{"id": i, "question": text, "paths": ["1"]} for i, text in enumerate("ABC")]
    key = [{"id": 1, "question": "A", "answer": 5}, {"id": 7, "question": "Z", "answer": 6}]
    assert [q.gold for q in load(pool[::2], gold=key)] == ["5", None]
    assert "record 1: gold= has no row" in caplog.text
    assert "record 1: this gold matches no question" in caplog.text
    assert [q.gold for q in load(pool, gold=key)] == ["5", None, None]
    with pytest.raises(InputError, match="different gold"):
        list(load(pool, gold=[{"id": 0, "gold": 1}, {"id": "0", "gold": 2}]))
    with pytest.raises(InputError, match="gold= needs a column"):
        list(load(pool, gold=[{"gold": 1}]))


def test_the_flags_reach_the_reader(cli, tmp_path):
    file = tmp_path / "table.csv"
    file.write_text("Item;gpt;llama;qwen\n007;It is 26.;It is 18.;So 18.\n")
    unclear = cli("calibrate", file)
    assert (unclear.code, unclear.out) == (2, "")
    assert "--column text=NAME" in unclear.err
    flags = ["id=Item", "text=gpt", "text=llama", "text=qwen"]
    result = cli("calibrate", file, *(f"--column={flag}" for flag in flags))
    assert json.loads(result.out).items() >= {"id": "007", "answer": "18", "path": 1}.items()
    assert "ROLE=NAME" in cli("calibrate", file, "--column", "gpt").err
