"""Fetching and reading the authors' release, on a made-up copy and on the real one."""

import gzip
import hashlib
import json
import re
import socket
import threading
from concurrent.futures import Executor, Future
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from answer_calib import InputError, reproduce
from answer_calib.paper import release
from answer_calib.paper.provenance import needed_files
from answer_calib.paper.release import METHODS, Release, paths_file
from answer_calib.paper.roscoe import scores_file

SETTING = ("svamp", "zero_shot")
POOL = paths_file(*SETTING, "self-verification")
SCORES = scores_file(*SETTING, "cot")
OPTIONS = "\nOptions: a ) 1 , b ) 2 , c ) 3 , d ) 4 , e ) 5"
PROMPT = "prompts/svamp/path_no_relevance.txt"
COLUMNS = ["faithfulness", "informativeness_chain", "coherence_step_vs_step"]
COLUMNS += ["discourse_representation", "perplexity_chain"]


def row(number, **changes):
    made = {
        "query": f"A tray holds {number} crêpes. How many are on 3 trays?{OPTIONS}",
        "answer": 3.0 * number,
        "rationale_example": "Multiply by 3.",
        "ground_truth": "Multiply by 3.",
        "ans_gpt-3.5-turbo|NoNeed": f"So the answer is {3 * number}.",
        "pred_chains_all": [f"So the answer is {3 * number}.", "It is 4."],
        "pred_chains_sv_num-acc-steps": {"0": 2, "1": 0},
    }
    return {key: value for key, value in (made | changes).items() if value is not None}


def packed(*rows, last='"the prompt"\n'):
    lines = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in rows)
    return gzip.compress((lines + last).encode())


def scores_csv(*values):
    lines = [f"{i}," + ",".join([str(value)] * 5) for i, value in enumerate(values)]
    return "\n".join(["," + ",".join(COLUMNS), *lines, ""]).encode()


def put(folder, name, content):
    file = folder / release.portable(name)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    return file


@pytest.fixture
def copy(tmp_path):
    """A whole release, with two questions in every setting."""
    example = b"Question: 2 and 3?\nAnswer:\n2 + 3 = 5.\nThe answer is 5."
    contents = {"gz": packed(row(1), row(2)), "csv": scores_csv(0.25, 0.75), "txt": example}
    for name in needed_files():
        put(tmp_path / "copy", name, contents[name.rpartition(".")[2]])
    return tmp_path / "copy"


@pytest.fixture
def refusal(cli, copy, tmp_path):
    """The one line with which `reproduce` refuses the copy. Earlier reports come through whole."""

    def refusal(*flags):
        earlier = put(tmp_path / "out", "paper/table1.csv", b"earlier")
        result = cli("reproduce", "--source", copy, "--out", tmp_path / "out", *flags)
        assert (result.code, result.err.count("\n")) == (2, 1)
        assert list((tmp_path / "out").rglob("*")) == [earlier.parent, earlier]
        assert earlier.read_bytes() == b"earlier"
        return result.err

    return refusal


def test_a_local_copy_is_read_into_records(copy):
    first, second = Release(copy).pool(*SETTING)
    assert (first.id, second.id, second.gold) == ("svamp-0", "svamp-1", "6")
    assert [(path.verified, path.checks) for path in second.paths] == [(2, 3), (0, 3)]
    assert second.single_paths["cot"].text == "So the answer is 6."
    assert second.where.endswith("001.jsonl.gz, line 2")


def test_the_environment_names_a_copy(copy, monkeypatch):
    monkeypatch.setenv("ANSWER_CALIB_RELEASE", str(copy))
    assert len(Release().pool(*SETTING)) == 2


def test_unpacked_files_are_found_however_they_were_saved(copy):
    expected = [q.model_dump() for q in Release(copy).pool(*SETTING)]
    file = copy / release.portable(POOL)
    text = gzip.decompress(file.read_bytes()).replace(b"\n", b"\r\n")
    file.with_suffix("").write_bytes(b"\xef\xbb\xbf" + text + b"\r\n")
    file.unlink()
    assert [q.model_dump() for q in Release(copy).pool(*SETTING)] == expected


def test_a_file_that_lacks_rows_keeps_the_test_sets_numbering(copy):
    put(copy, paths_file(*SETTING, "self-consistency"), packed(row(2)))
    assert [q.id for q in Release(copy).chosen(*SETTING, "self-consistency")] == ["svamp-1"]


M_KEY = "pred_chains_sv_num-acc-steps"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (packed(row(1), row(2))[:-30], "cut short"),
        (b"not gzip", "line 1: not valid JSON"),
        (gzip.compress(b"{\0"), "line 1: "),
        (b"", "the file ends before"),
        (packed(), "the file ends before"),
        (packed(last='\n\n"the prompt"\n'), "the file ends before"),
        (packed(row(1), row(2), last=""), "the file ends before"),
        (packed(row(1), last='{"id": "ch'), "line 2: not valid JSON"),
        (packed(row(1), last="[" * 100_000), "line 2: nested more than"),
        (packed(row(1), [1, 2]), "line 2: not a row of the release"),
        (packed(row(1), row(2, query=None)), "line 2: the field 'query' is missing"),
        (packed(row(1), row(2, **{M_KEY: {"0": 4, "1": 0}})), r"line 2: .*\(4\) is above 'checks'"),
        (packed(row(1), row(2, pred_chains_all=[])), "line 2: .*no paths"),
        (packed(row(1), row(3)), "line 2: this question is unknown"),
        (packed(row(2), row(1)), "line 2: .* out of order"),
        (packed(row(1), row(2), row(2)), "line 3: .* repeated"),
        (packed(row(2)), "it has 1 of the 2 questions"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named_with_its_file_and_line(copy, refusal, content, message):
    file = put(copy, POOL, content)
    assert re.search(f"{re.escape(str(file))}.*{message}", refusal())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "cannot be read"),
        (b"a,b\n1,2\n", "line 1: there is no column 'faithfulness'"),
        (scores_csv(0.5), "1 rows of scores for 2 paths"),
        (scores_csv(0.5, "high"), "line 3: faithfulness is not a number"),
        (scores_csv(7, 0.5), "line 2: faithfulness is not a number"),
        (scores_csv(0.5, 0.5)[:-9], "line 3: discourse_representation is not a number"),
    ],
)
def test_damaged_scores_are_refused(copy, refusal, content, message):
    put(copy, SCORES, content)
    assert message in refusal()


def test_a_damaged_prompt_is_named(copy, refusal):
    put(copy, PROMPT, b"junk")
    assert "path_no_relevance.txt: not a list of examples" in refusal()


def test_what_is_missing_is_named(copy, refusal):
    assert "no such folder" in refusal("--source", copy / "elsewhere")
    (copy / PROMPT).unlink()
    assert re.search(r"relevance.txt.* missing.*downloaded.*--source DIR.*on Windows", refusal())


@pytest.mark.parametrize("flags", [["--limit", 5], ["--rescore", "--limit", 0]])
def test_a_limit_needs_rescore_and_a_positive_number(refusal, flags):
    assert "--limit" in refusal(*flags)


@pytest.fixture
def gathering(monkeypatch):
    """No setting is measured, and the function given stands in for the last notebook."""

    def gather_with(gather):
        def execute_all(name, runs):
            return name == "gather" and [gather(**parameters) for parameters in runs.values()]

        monkeypatch.setattr("answer_calib.commands.reproduce.execute_all", execute_all)

    return gather_with


def test_a_failure_in_the_last_step_loses_nothing(refusal, gathering):
    def fail(out, **_):
        put(out, "paper/table1.csv", b"half")
        raise OSError(28, "No space left on device")

    gathering(fail)
    assert "No space" in refusal()


def test_reports_that_cannot_replace_one_file_replace_none(copy, tmp_path, gathering):
    gathering(lambda out, **_: [put(out, name, b"new") for name in ("a.csv", "b.csv")])
    earlier = put(tmp_path / "out", "a.csv", b"earlier")
    (tmp_path / "out" / "b.csv").mkdir()
    with pytest.raises(InputError, match=r"b\.csv: cannot be"):
        reproduce(tmp_path / "out", source=copy)
    assert earlier.read_bytes() == b"earlier"


def test_the_reports_never_replace_a_file_of_the_release(cli, copy, gathering):
    gathering(lambda out, **_: put(out, "paper/table1.csv", b"value\n1\n"))
    theirs = put(copy, "README.md", b"the authors'")
    result = cli("reproduce", "--source", copy, "--out", copy / "data" / "..")
    assert (result.code, "would overwrite the input" in result.err) == (2, True)
    assert theirs.read_bytes() == b"the authors'"
    put(copy, "reports/README.md", b"an earlier report")
    assert cli("reproduce", "--source", copy, "--out", copy / "reports").code == 0


def test_rescoring_hands_its_scores_to_the_last_notebook(copy, tmp_path, gathering, monkeypatch):
    class Constant(Executor):
        def submit(self, work, role, name, items, *_):
            (future := Future()).set_result(np.full((len(items), 1), 0.25))
            return future

    def gather(out, results, options, **_):
        assert options == " --rescore --limit 1"
        put(out, "paper/table1.csv", Path(results, "rescored.csv").read_bytes())

    pytest.importorskip("nltk")
    monkeypatch.setenv("ANSWER_CALIB_CACHE", str(tmp_path))
    gathering(gather)
    scores = reproduce(tmp_path / "new", source=copy, rescore=True, limit=1, executor=Constant())
    assert len(scores) == 14 * 3 * 5
    assert set(scores.query("metric == 'consistency_path'").value) == {0.75}
    assert (scores.released == scores.id.str[-1].map({"0": 0.25, "1": 0.75})).all()


@pytest.fixture
def no_copy(tmp_path, monkeypatch):
    """No local copy, an empty cache, and downloads aimed at a closed loopback port."""
    monkeypatch.delenv("ANSWER_CALIB_RELEASE", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(release, "cache_folder", lambda: tmp_path / "cache")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(release, "BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}/")
        yield


@pytest.fixture
def requests_seen(no_copy, copy, monkeypatch):
    """Serve `copy` on loopback under the authors' file names."""
    seen = []

    class Handler(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            seen.append(path)
            return super().translate_path(path.replace("%7C", "+"))

        def log_message(self, *args):
            pass

    names = [paths_file(*SETTING, method) for method in METHODS]
    sums = {n: hashlib.sha256(release.find(n, copy).read_bytes()).hexdigest() for n in names}
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=copy)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(release, "BASE_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(release, "checksums", lambda: sums)
        yield seen
        server.shutdown()


def test_only_the_needed_files_are_downloaded_and_only_once(requests_seen, tmp_path):
    assert len(Release().pool(*SETTING)) == len(Release().pool(*SETTING)) == 2
    assert len(requests_seen) == 2
    assert all("%7C" in path and "|" not in path for path in requests_seen)
    cached = [file.name for file in (tmp_path / "cache").rglob("*.gz")]
    assert len(cached) == 2
    assert not set("".join(cached)) & set('<>:"\\|?*')
    assert len(Release(tmp_path / "cache").pool(*SETTING)) == 2


def test_a_download_shows_progress_on_a_terminal(requests_seen, capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    Release().file(POOL)
    out, err = capsys.readouterr()
    assert not out
    assert "100%" in err


def test_a_damaged_cache_is_fetched_again(requests_seen):
    Release().file(POOL).write_bytes(b"damaged")
    assert len(Release().pool(*SETTING)) == 2


def test_a_bad_download_is_refused_and_not_kept(requests_seen, copy, tmp_path):
    file = put(copy, POOL, packed(row(7)))
    with pytest.raises(InputError, match="fails its checksum"):
        Release().file(POOL)
    file.unlink()
    with pytest.raises(InputError, match="HTTP status 404"):
        Release().file(POOL)
    assert not [file for file in (tmp_path / "cache").rglob("*") if file.is_file()]


def test_offline_the_message_says_how_to_use_a_copy(no_copy):
    with pytest.raises(InputError, match=r"no connection.*source='DIR'.*ANSWER_CALIB_RELEASE"):
        Release().pool(*SETTING)


def test_offline_reproduce_exits_with_that_message(no_copy, cli, tmp_path):
    result = cli("reproduce", "--out", tmp_path / "out")
    assert result.code == 2
    assert "ANSWER_CALIB_RELEASE" in result.err
    assert "Traceback" not in result.err


def test_the_pinned_checksums_are_those_of_the_release(release_dir):
    for name, digest in release.checksums().items():
        assert hashlib.sha256(Release(release_dir).file(name).read_bytes()).hexdigest() == digest


def test_repeated_questions_keep_their_own_rows_in_a_file_that_lacks_some(release_dir):
    chosen = Release(release_dir).chosen("multiarith", "no_relevance", "self-consistency")
    assert len(chosen) == len({q.id for q in chosen}) == 523


def test_every_mathqa_question_has_five_options(release_dir):
    questions = Release(release_dir).chosen("mathqa", "zero_shot", "cot")
    assert len(questions) == 2985
    assert all(list(q.choices) == list("abcde") and all(q.choices.values()) for q in questions)


def test_the_shipped_sample_needs_its_questions_in_the_test_set(copy):
    with pytest.raises(InputError, match="the test set has no question 'multiarith-"):
        list(release.sample_pool(Release(copy)))


@pytest.mark.parametrize(
    "listed",
    [
        "a ) 1 , 5 , b ) 2 : 3 , c ) 3 , d ) 4 , e ) none",
        "['a ) 1 , 5', 'b ) 2 : 3', 'c ) 3', 'd ) 4', 'e ) none']",
        "a ) a ) 1 , 5 , b ) b ) 2 : 3 , c ) c . 3 , d ) d ) 4 , e ) e ) none",
    ],
)
def test_mathqa_options_come_from_the_question(copy, listed):
    rows = packed(row(1, query=f"pick one .\nOptions: {listed}"))
    put(copy, paths_file("mathqa", "few_shot", "cot"), rows)
    [question] = Release(copy).chosen("mathqa", "few_shot", "cot")
    assert question.choices == {"a": "1 , 5", "b": "2 : 3", "c": "3", "d": "4", "e": "none"}
