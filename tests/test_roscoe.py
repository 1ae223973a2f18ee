"""The scores, with small real models. benchmarks/roscoe_parity.py checks the large ones."""

import math
import re
import sqlite3
import tempfile
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scoring import FAST, Worker, cache_in, save_classifier

from answer_calib import InputError, score
from answer_calib.roscoe import models, passes

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
sentence_transformers = pytest.importorskip("sentence_transformers")

CONSISTENCY = ["consistency_steps", "consistency_path"]
QUESTION = "A baker makes 24 rolls. She sells 9 of them. How many rolls are left?"
PATHS = [
    "The baker has 24 rolls. She sells 9 before the church bell rings at noon. So 15 are left.",
    "The baker has 24 rolls. Some rolls are left. No rolls are left.",
    "The baker makes rolls.\nShe sells some of them.",
    "The baker has 24 rolls. Some rolls are left. No rolls are left.",
]


def scores(*paths, question=QUESTION, id=0, **options):
    pool = [{"id": id, "question": question, "paths": paths}]
    return score(pool, preset="fast", **options).drop(columns=["id", "path"])


@pytest.fixture(autouse=True)
def own_cache(tmp_path):
    with cache_in(tmp_path):
        yield


@pytest.fixture(scope="module")
def exact(tmp_path_factory):
    with cache_in(tmp_path_factory.mktemp("exact")):
        return scores(*PATHS)


@pytest.fixture(scope="module")
def stock_nli():
    """The chance of contradiction from an untouched model, one pair at a time."""
    network = transformers.AutoModelForSequenceClassification.from_pretrained(FAST.nli)
    tokenizer = transformers.AutoTokenizer.from_pretrained(FAST.nli)

    def chance(premise, hypothesis):
        inputs = tokenizer(premise, hypothesis, truncation=True, return_tensors="pt")
        with torch.inference_mode():
            return network(**inputs).logits.softmax(-1)[0, 0].item()

    return chance


def test_scores_follow_the_printed_equations(exact, stock_nli):
    h, s = (re.split(r"(?<=\.) ", text) for text in (PATHS[0], QUESTION))
    encode = models.load("embedding", FAST.embedding).network.encode
    language = models.load("language", FAST.language)
    ids = language.tokenizer("<|endoftext|> " + PATHS[0], return_tensors="pt").input_ids

    def similarity(a, b):
        return (1 + sentence_transformers.util.cos_sim(encode(a), encode(b)).item()) / 2

    assert exact.loc[0].to_dict() == pytest.approx(
        {
            "faithfulness": np.mean([max(similarity(a, b) for b in s) for a in h]),
            "informativeness": similarity(PATHS[0], QUESTION),
            "consistency_steps": 1 - max(stock_nli(h[j], h[i]) for i in (1, 2) for j in range(i)),
            "consistency_path": 1 - max(stock_nli(b, a) for a in h for b in s),
            "perplexity": math.exp(-language.network(ids, labels=ids).loss.item()),
        },
        abs=1e-5,
    )


@pytest.mark.parametrize("repeats", [1, 25, 40, 200])
def test_trimmed_positions_and_long_pairs_match_the_stock_model(stock_nli, repeats):
    source, step = "The shop may open soon. " * repeats, "The shop is shut."
    found = scores(step, question=source, metrics="consistency_path", splitter=lambda text: [text])
    assert 1 - found.iloc[0, 0] == pytest.approx(stock_nli(source.strip(), step), abs=1e-5)


@pytest.mark.parametrize("batch_tokens", [1, 64, 100_000])
def test_batch_size_and_order_change_nothing(exact, batch_tokens):
    backwards = scores(*PATHS[::-1], executor=Worker(batch_tokens=batch_tokens))
    np.testing.assert_allclose(backwards[::-1], exact, atol=1e-5)


def test_padding_changes_nothing(tmp_path):
    def batched(tokens):
        with cache_in(tmp_path / str(tokens)):
            return scores(*texts, executor=Worker(batch_tokens=tokens))

    texts = ["She has one roll and one bun, and then she sells them" + end for end in ("", ".")]
    np.testing.assert_allclose(batched(1000), batched(1), atol=1e-4)


def test_each_distinct_text_is_read_once_and_a_second_run_reads_nothing():
    once, again = Worker(lambda item: 0.5), Worker()
    assert scores(*PATHS, executor=once).equals(scores(*PATHS, executor=again))
    counts = {role: len(items) for role, items in once.read.items()}
    assert counts == {"embedding": 7 + 3 + 3 + 1, "nli": 7 * 3 + 3 + 3 + 1, "language": 3}
    assert not again.read


def test_an_interrupted_job_keeps_its_finished_chunks(monkeypatch):
    paths, read = [f"Path {n}: " + "so on " * 700 for n in range(6)], []

    def interrupt_the_second_chunk(role, name, items):
        if read:
            raise KeyboardInterrupt
        read.extend(items)
        return np.ones((len(items), 1))

    monkeypatch.setattr("answer_calib.roscoe.engine.forward", interrupt_the_second_chunk)
    with pytest.raises(KeyboardInterrupt):
        scores(*paths, metrics="perplexity")
    resumed = scores(*paths, metrics="perplexity", executor=(worker := Worker(lambda item: 1)))
    assert (len(read), len(worker.read["language"])) == (2, 4)
    assert resumed["perplexity"].tolist() == pytest.approx([1 / math.e] * 6)


def test_a_tolerance_saves_work_and_only_lifts_low_scores(exact):
    found = scores(*PATHS, metrics=CONSISTENCY, tolerance=0.05, executor=(worker := Worker()))
    np.testing.assert_allclose(found, exact[CONSISTENCY].clip(lower=0.05), atol=1e-5)
    assert len(worker.read["nli"]) < 28


STEPS = ["a 1", "a 2", "b", "c 3"]
some_steps = st.lists(st.sampled_from(STEPS), min_size=1, max_size=5)


@settings(max_examples=30)
@given(
    chances=st.lists(st.floats(0, 1, width=32), min_size=16, max_size=16),
    paths=st.lists(some_steps, min_size=1, max_size=5),
    stored=some_steps,
    tolerance=st.sampled_from([0, 0.005, 0.3]),
)
def test_the_search_gives_the_same_result_whatever_is_stored(chances, paths, stored, tolerance):
    table = dict(zip(product(STEPS, repeat=2), chances, strict=True))
    options = {"metrics": "consistency_steps", "executor": Worker(table.get)}
    with tempfile.TemporaryDirectory() as folder, cache_in(folder):
        scores("\n".join(stored), **options)
        found = scores(*map("\n".join, paths), tolerance=tolerance, **options)
    worst = [max(map(table.get, combinations(steps, 2)), default=0) for steps in paths]
    assert found["consistency_steps"].tolist() == [max(1 - each, tolerance) for each in worst]


def test_nan_gives_a_missing_score_and_is_not_stored(caplog):
    faulty = Worker(lambda item: math.nan if "bell" in item[-1] else 0.1)
    metrics = [*CONSISTENCY, "perplexity"]
    assert scores(PATHS[0], metrics=metrics, executor=faulty).isna().all(axis=None)
    assert "returned NaN" in caplog.text
    assert scores(PATHS[0], metrics=metrics, executor=Worker(lambda _: 0.1)).notna().all(axis=None)


def test_a_failed_worker_is_one_message():
    with pytest.raises(InputError, match=r"worker failed.*absent_"):
        scores(*PATHS, executor=Worker(lambda item: __import__("absent_package")))


def sentences(path, question="Why?", **options):
    """The source's sentences and the path's steps, as the NLI model is given them."""
    worker = Worker(lambda item: 0)
    with tempfile.TemporaryDirectory() as folder, cache_in(folder):
        scores(path, question=question, metrics="consistency_path", executor=worker, **options)
    pairs = worker.read.get("nli", [])
    return {source for source, _ in pairs}, {step for _, step in pairs}


def test_thoughts_and_bare_stops_are_not_steps():
    assert sentences("<think>5? No.</think> It is 7.")[1] == {"It is 7."}
    assert sentences("[THINK]5? No.[/THINK] It is 7.")[1] == {"It is 7."}
    assert not sentences("<think>5? No. So")[1]
    assert not sentences(". \n.", id="gsm8k-1", protocol="paper")[1]


@pytest.mark.parametrize(
    "options",
    [
        "\nAnswer Choices: \n(A) a map\n(B) a mop\n(C) a cap\n",
        "\nOptions: a ) 2 , b ) 3 , c ) 4",
        "\nOptions: ['a ) 2', 'b ) 3', 'c ) 4']",
        " Answer Choices: (A) a map (B) a mop (C) a cap",
        " (A) a map (B) a mop (C) a cap",
        "\nA. a map\nB. a mop\nC. a cap",
    ],
)
def test_listed_options_are_not_part_of_the_source(options):
    source, _ = sentences("A map.", "He has two options: walk or ride. Which helps?" + options)
    assert source == {"He has two options: walk or ride.", "Which helps?"}


@pytest.mark.parametrize(
    "question",
    ["x is 2.\n(A) Find 2x.\n(B) Find 3x.", "Two plans.\nOptions: a big one or not.\nWhich?"],
)
def test_the_parts_of_a_question_stay_in_the_source(question):
    assert len(sentences("So 4.", question)[0]) == 3


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("It costs $2.50. Mr. Lee pays.", ["It costs $2.50.", "Mr. Lee pays."]),
        ("Solve for x. It is B. So be it.", ["Solve for x.", "It is B.", "So be it."]),
        ("he has 15. then he buys 3.", ["he has 15.", "then he buys 3."]),
        ("it costs rs . 30 at 3 p.m. on Monday", ["it costs rs. 30 at 3 p.m. on Monday"]),
        ("Step 1. Add them.\n**Step 2:** Halve it.", ["Add them.", "Halve it."]),
        ("a = 1\r\nb = 2", ["a = 1", "b = 2"]),
        ("$$\nx = 3\n$$", ["x = 3"]),
        ("- Add them.\n2) Halve it.", ["Add them.", "Halve it."]),
        ("-5 is less.\n18.", ["-5 is less.", "18."]),
        ("It is 5 ft. long and 3 ft. wide. So 15.", ["It is 5 ft. long and 3 ft. wide.", "So 15."]),
        ("It is 15 sq. ft. That is all.", ["It is 15 sq. ft.", "That is all."]),
        ("5! = 120, so 5! ways. Done! next", ["5! = 120, so 5! ways.", "Done!", "next"]),
        ("It is 5! Now halve it.", ["It is 5!", "Now halve it."]),
        ("1. Add them. 2. Halve it.", ["Add them.", "Halve it."]),
        ("她有24个。卖了9个。", ["她有24个。", "卖了9个。"]),
    ],
)
def test_steps(text, steps):
    assert sentences(text)[1] == set(steps)


def test_a_splitter_must_return_a_list():
    with pytest.raises(InputError, match="a list of steps"):
        scores("Add 2.", splitter=str.strip)


def test_text_that_the_embedding_model_cannot_read_has_no_score(caplog):
    metrics = ["faithfulness", "informativeness", "repetition"]
    english = scores("Zoë has ½ ⇒ π ≈ 3 ∴ 🎉\n∴ 15 😀", metrics=metrics)
    assert english.notna().all(axis=None) and not caplog.text
    for _ in range(2):
        thai = scores("แมวชอบนอน\nหมาชอบวิ่ง", question="ใครชอบนอน", metrics=metrics)
        assert thai.isna().all(axis=None)
    assert "multilingual" in caplog.text


def test_undefined_scores_are_missing():
    empty, one_step = (row for _, row in scores(" ...\n", "15").iterrows())
    assert empty.isna().all()
    assert one_step["consistency_steps"] == 1 and (one_step > 0).all()
    no_source = scores(PATHS[0], question=None)
    assert list(no_source.dropna(axis=1)) == ["consistency_steps", "perplexity"]


def test_a_long_text_is_embedded_by_its_start_but_read_to_its_end(monkeypatch):
    monkeypatch.setattr(models.load("language", FAST.language).tokenizer, "model_max_length", 200)
    start = "She sells one more roll, " * 45  # 270 tokens
    paths = [start + end for end in ("she sells one", "zebra quartz vex")]
    found = scores(*paths, metrics=["informativeness", "perplexity"])
    assert found["informativeness"][0] == pytest.approx(found["informativeness"][1], abs=1e-6)
    assert 1 > found["perplexity"][0] > found["perplexity"][1] + 0.05


@given(st.integers(0, 200), st.integers(2, 40))
def test_windows_score_every_token_once(length, size):
    spans = list(passes.windows(length, size))
    assert [i for _, first, end in spans for i in range(first, end)] == list(range(1, length))
    assert all(0 <= start < first < end <= start + size for start, first, end in spans)


def test_only_the_needed_model_is_loaded():
    absent = {"nli_model": "not/loaded", "language_model": "not/loaded"}
    assert scores(*PATHS, metrics="faithfulness", **absent).notna().all(axis=None)


def test_a_large_model_is_released_before_another_is_loaded(monkeypatch):
    held = []

    def loader(name):
        held.append([name for _, name in models._resident])
        return models.LoadedModel(torch.nn.Linear(100 if "large" in name else 1, 1), None)

    monkeypatch.setattr(models, "_resident", {})
    monkeypatch.setattr(models, "_LARGE", 100)
    monkeypatch.setitem(models._LOADERS, "nli", loader)
    for name in ("a/small", "a/large", "a/large", "a/small", "b/large"):
        models.load("nli", name)
    assert held == [[], ["a/small"], ["a/small"]]


@pytest.mark.parametrize(
    ("cuda", "mps", "device"), [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")]
)
def test_the_choice_of_device(monkeypatch, cuda, mps, device):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert models.best_device() == device


def test_the_label_comes_from_the_config_and_a_changed_folder_is_read_again(tmp_path):
    def consistency(*labels):
        save_classifier(tmp_path / "nli", dict(zip(labels, [0.1, 0.2, 0.7], strict=True)))
        return scores("Up. Down.", metrics=CONSISTENCY[0], nli_model=tmp_path / "nli").iloc[0, 0]

    assert consistency("entailment", "neutral", "contradiction") == pytest.approx(0.3)
    assert consistency("neutral", "CONTRADICTION", "entailment") == pytest.approx(0.8)
    with pytest.raises(InputError, match=r"nli model: .* one label 'contradiction'.* LABEL_0"):
        consistency("LABEL_0", "LABEL_1", "LABEL_2")


@pytest.mark.parametrize(
    ("kind", "metric", "name", "fault"),
    [
        ("nli", "consistency_path", FAST.embedding, "it has no weights"),
        ("language", "perplexity", FAST.embedding, "it has no weights"),
        ("embedding", "faithfulness", FAST.language, "it has no padding token"),
    ],
)
def test_a_model_of_the_wrong_kind_is_refused(kind, metric, name, fault):
    with pytest.raises(InputError, match=f"as the {kind} model: {fault}"):
        scores("It is 15.", metrics=metric, **{f"{kind}_model": name})


def test_a_cache_that_cannot_be_used_is_refused_and_left_alone(tmp_path):
    def assert_refused(message):
        before = file.is_file() and file.read_bytes()
        with pytest.raises(InputError, match=message):
            scores("It is 15.")
        assert before == (file.is_file() and file.read_bytes())

    (file := tmp_path / "roscoe.sqlite").mkdir()
    assert_refused("Put that right")
    file.rmdir()
    sqlite3.connect(file).execute("PRAGMA user_version = 2").connection.close()
    assert_refused("newer answer_calib")
    file.write_text("not a database " * 20)
    assert_refused("cannot use the score cache .* Delete it")


def test_a_full_gpu_is_one_message(monkeypatch):
    def exhaust(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(passes, "load", exhaust)
    with pytest.raises(InputError, match="too little free memory for cross-encoder"):
        scores("It is 15.", metrics="consistency_path")
