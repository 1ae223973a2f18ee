import gzip
import hashlib
import json
import socket
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from answer_calib.core.errors import InputError
from answer_calib.io.datasets import mathqa_options
from answer_calib.paper import download
from answer_calib.paper.release import METHODS, Release, paths_file
from answer_calib.paper.scores import COLUMNS, released_scores, scores_file

SETTING = ("svamp", "zero_shot")
POOL = paths_file(*SETTING, "self-verification")
SCORES = scores_file(*SETTING, "cot")


def row(number, **changes):
    made = {
        "query": f"A tray holds {number} crêpes. How many are on 3 trays?",
        "answer": 3.0 * number,
        "rationale_example": "Multiply by 3.",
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
    return "\n".join(["," + ",".join(COLUMNS.values()), *lines, ""]).encode()


def put(folder, name, content):
    file = folder / download.portable(name)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    return file


@pytest.fixture
def copy(tmp_path):
    folder = tmp_path / "copy"
    for method in METHODS:
        put(folder, paths_file(*SETTING, method), packed(row(1), row(2)))
    put(folder, SCORES, scores_csv(0.25, 0.75))
    return folder


def test_a_local_copy_is_read_into_records(copy):
    first, second = Release(copy).pool(*SETTING)
    assert (first.id, second.id, second.gold) == ("svamp-0", "svamp-1", "6")
    assert [(path.verified, path.checks) for path in second.paths] == [(2, 3), (0, 3)]
    assert second.single_paths["cot"].text == "So the answer is 6."
    assert second.where.endswith("001.jsonl.gz, line 2")
    assert released_scores(Release(copy), *SETTING, "cot").perplexity["svamp-1"] == 0.75


def test_the_environment_names_a_copy(copy, monkeypatch):
    monkeypatch.setenv("ANSWER_CALIB_RELEASE", str(copy))
    assert len(Release().pool(*SETTING)) == 2


def test_unpacked_files_are_found_however_they_were_saved(copy):
    expected = [q.model_dump() for q in Release(copy).pool(*SETTING)]
    file = copy / download.portable(POOL)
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
        (packed(row(1), row(2))[:-30], r"line \d: cannot be read"),
        (b"not gzip", "line 1: cannot be read"),
        (gzip.compress(b"\xff\xfe{"), "line 1: cannot be read"),
        (b"", "line 1: the file ends before"),
        (packed(), "the file ends before"),
        (packed(last='\n\n"the prompt"\n'), "the file ends before"),
        (packed(row(1), row(2), last=""), "line 3: the file ends before"),
        (packed(row(1), last='{"id": "ch'), "line 2: not valid JSON"),
        (packed(row(1), last="[" * 100_000), "line 2: not valid JSON"),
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
def test_damage_is_named_with_its_file_and_line(copy, content, message):
    file = put(copy, POOL, content)
    with pytest.raises(InputError, match=message) as caught:
        Release(copy).pool(*SETTING)
    assert str(caught.value).startswith(str(file))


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
def test_damaged_scores_are_refused(copy, content, message):
    put(copy, SCORES, content)
    with pytest.raises(InputError, match=message):
        released_scores(Release(copy), *SETTING, "cot")


def test_what_is_missing_is_named(copy):
    with pytest.raises(InputError, match="no such folder"):
        Release(copy / "elsewhere")
    with pytest.raises(
        InputError, match=r"gsm8k_NoNeed.* is missing.*downloaded.*source='DIR'.*except on Windows"
    ):
        Release(copy).pool("gsm8k", "zero_shot")
    with pytest.raises(InputError, match=r"no gsm8k no_relevance .* only: gsm8k few_shot"):
        Release(copy).pool("gsm8k", "no_relevance")
    with pytest.raises(InputError, match="no backbone 'gpt-5'"):
        Release(copy).chosen(*SETTING, "cot", "gpt-5")


@pytest.mark.parametrize(
    "listed",
    [
        "a ) 1 , 5 , b ) 2 : 3 , c ) 3 , d ) 4 , e ) none",
        "['a ) 1 , 5', 'b ) 2 : 3', 'c ) 3', 'd ) 4', 'e ) none']",
        "a ) a ) 1 , 5 , b ) b ) 2 : 3 , c ) c . 3 , d ) d ) 4 , e ) e ) none",
    ],
)
def test_mathqa_options_come_from_the_question(listed):
    expected = {"a": "1 , 5", "b": "2 : 3", "c": "3", "d": "4", "e": "none"}
    assert mathqa_options(f"pick one .\nOptions: {listed}") == expected


@pytest.fixture
def no_copy(tmp_path, monkeypatch):
    """No local copy, an empty cache, and downloads aimed at a closed loopback port."""
    monkeypatch.delenv("ANSWER_CALIB_RELEASE", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "cache_folder", lambda: tmp_path / "cache")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(download, "BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}/")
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
    sums = {n: hashlib.sha256(download.find(n, copy).read_bytes()).hexdigest() for n in names}
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=copy)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(download, "BASE_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(download, "checksums", lambda: sums)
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
    for name, digest in download.checksums().items():
        assert hashlib.sha256(Release(release_dir).file(name).read_bytes()).hexdigest() == digest


def test_repeated_questions_keep_their_own_rows_in_a_file_that_lacks_some(release_dir):
    chosen = Release(release_dir).chosen("multiarith", "no_relevance", "self-consistency")
    assert len(chosen) == len({q.id for q in chosen}) == 523


def test_every_mathqa_question_has_five_options(release_dir):
    questions = Release(release_dir).chosen("mathqa", "zero_shot", "cot")
    assert len(questions) == 2985
    assert all(list(q.choices) == list("abcde") and all(q.choices.values()) for q in questions)
