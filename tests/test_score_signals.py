"""`score` with log-probabilities and rewards, and with a pool as its output."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from scoring import FAST, Worker, cache_in, save_classifier

from answer_calib import InputError, load, run, score

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")

QUESTION = "A baker makes 24 rolls. She sells 9. How many are left?"
TEXTS = ["She has 24 rolls. So 15 are left.", "She has 24 rolls. " * 3, "It is 15.", "It is 33."]
POOL = {
    "format_version": 1,
    "id": "007",
    "question": QUESTION,
    "gold": "15",
    "topic": {"name": "bread"},
    "provenance": {"model": "m"},
    "single_paths": {"cot": {"text": "It is 15."}},
    "paths": [
        {"text": TEXTS[0], "verified": 1, "checks": 2, "signals": {"steps": [1, 0.5]}, "x": None},
        {"text": TEXTS[1], "correct": False, "model": "other"},
        {"text": ""},
    ],
}
SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
HEADS = {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 8}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ANSWER_CALIB_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def pool_file(tmp_path):
    (file := tmp_path / "pool.jsonl").write_text(json.dumps(POOL) + "\n")
    return file


@cache
def gpt2_tokenizer(pad):
    return transformers.AutoTokenizer.from_pretrained(FAST.language, pad_token=pad)


@pytest.fixture
def tiny(tmp_path):
    """Save a small network with seeded random weights. Returns its folder, it and its tokenizer."""

    def make(kind, head, template=None, pad=None, **settings):
        tokenizer = gpt2_tokenizer(pad)
        tokenizer.chat_template = template
        sizes = SIZES | {"vocab_size": len(tokenizer), "initializer_range": 0.5}
        config = transformers.AutoConfig.for_model(kind, **sizes, **settings)
        torch.manual_seed(0)
        network = getattr(transformers, f"AutoModelFor{head}").from_config(config).eval()
        for part in (network, tokenizer):
            part.save_pretrained(tmp_path / "tiny")
        return str(tmp_path / "tiny"), network.requires_grad_(False), tokenizer

    return make


def test_a_pool_gains_signals_and_keeps_everything_else(cli, pool_file, tmp_path):
    out, metrics = tmp_path / "scored.jsonl", ["repetition", "logprob"]
    flags = ["--metrics", ",".join(metrics), "--preset", "fast"]
    assert cli("score", pool_file, *flags, "--out", out).code == 0
    written, table = json.loads(out.read_text()), score(pool_file, metrics=metrics, preset="fast")
    assert written.pop("scored_by") == {"repetition": FAST.embedding, "logprob": FAST.language}
    added = [[path["signals"].pop(name) for name in metrics] for path in written["paths"][:2]]
    assert written["paths"][1].pop("signals") == {} and written == POOL
    np.testing.assert_allclose(added, table[metrics][:2], rtol=1e-5)
    assert table["repetition"][0] > 0.05 > table["repetition"][1]


def test_a_signal_is_replaced_everywhere_unless_a_prefix_keeps_it(tmp_path, caplog):
    paths = [{"text": text, "signals": {"repetition": 7}} for text in ("It is 15.", "")]
    out, options = tmp_path / "scored.jsonl.gz", {"metrics": "repetition"}
    score([{"paths": paths}], out=out, prefix="new_", **options)
    assert next(load(out)).paths[0].signals == {"repetition": 7, "new_repetition": 1}
    assert "new values" not in caplog.text
    score([{"paths": paths}], out=out, **options)
    assert [path.signals for path in next(load(out)).paths] == [{"repetition": 1}, None]
    assert "new values of repetition" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "accuracy"}, "would give gold away"),
        ({"metrics": "reward"}, "go together"),
        ({"reward_model": FAST.nli}, "go together"),
        ({"metrics": "reward", "reward_model": FAST.language}, "no weights for"),
        ({"metrics": "logprob", "prompt": "absent.txt"}, "a prompt is a file or one of"),
    ],
)
def test_a_mistake_writes_no_pool(pool_file, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        score(pool_file, out=tmp_path / "scored.jsonl", **options)
    assert not (tmp_path / "scored.jsonl").exists()


def test_python_never_writes_over_the_input_either(pool_file):
    for source in (pool_file, load(pool_file)):
        with pytest.raises(InputError, match="overwrite the input"):
            score(source, metrics="repetition", out=pool_file)
    assert json.loads(pool_file.read_text()) == POOL


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("llama", HEADS), ("mistral", HEADS | {"sliding_window": 4}), ("mamba", {})],
)
def test_sharing_a_prompt_and_reading_in_pieces_change_no_logprob(tiny, tmp_path, kind, settings):
    name, network, tokenizer = tiny(kind, "CausalLM", **settings)
    items, expected = [(question, text) for question in (QUESTION, "Why?") for text in TEXTS], []
    for question, text in items:
        prompt, path = (tokenizer(each).input_ids for each in (question + "\n", text))
        logprobs = network(torch.tensor([prompt + path])).logits[0].log_softmax(-1)
        expected.append(logprobs[range(len(prompt) - 1, len(prompt + path) - 1), path].mean())
    pool = [{"question": question, "paths": TEXTS} for question in (QUESTION, "Why?")]
    for budget in (3, 1024):
        with cache_in(tmp_path / str(budget)):
            worker = Worker(batch_tokens=budget)
            found = score(pool, metrics="logprob", language_model=name, executor=worker)
        np.testing.assert_allclose(found["logprob"], expected, atol=1e-3)


def test_what_cannot_be_scored_is_missing_and_explained(tiny, caplog):
    name, *_ = tiny("llama", "CausalLM", max_position_embeddings=64, **HEADS)
    pool = [{"question": QUESTION, "paths": [TEXTS[0], "word " * 64, " "]}, {"paths": TEXTS[:1]}]
    table = score(pool, metrics="logprob", language_model=name)
    assert table["logprob"].notna().tolist() == [True, False, False, False]
    assert all(cause in caplog.text for cause in ("no room", "no 'text'", "no 'question'"))


def test_a_prompt_that_cannot_be_rebuilt_is_asked_for(tiny, tmp_path, caplog):
    options = {"metrics": "logprob", "language_model": tiny("llama", "CausalLM", **HEADS)[0]}
    (prompt := tmp_path / "mine.txt").write_text("Solve: {question}")
    pool = {"question": QUESTION, "paths": TEXTS[:1]}
    made = pool | {"provenance": {"prompt": "mine.txt", "prompt_digest": "0"}}
    named = score([made], prompt=prompt, **options)
    assert named.equals(score([pool | {"question": f"Solve: {QUESTION}"}], **options))
    assert not caplog.text
    with pytest.raises(InputError, match="does not hold this one"):
        score([made], **options)
    assert score([made], prompt="as_given", **options).equals(score([pool], **options))


def test_messages_that_were_sent_as_given_are_scored_so(tiny, tmp_path, caplog):
    options = {"metrics": "logprob", "language_model": tiny("llama", "CausalLM", **HEADS)[0]}
    model = SimpleNamespace(name="m", generate=lambda _: TEXTS[0])
    bare = {"prompt": "as_given", "baseline": False, "policy": "vote", "paths": 1}
    turns = [("user", "2 + 2?"), ("assistant", "4"), ("user", QUESTION)]
    chat = [{"role": role, "content": text} for role, text in turns]
    pool = run([chat], model=model, out=tmp_path / "pool.jsonl", **bare).questions
    joined = {"question": f"2 + 2?\n4\n{QUESTION}", "paths": TEXTS[:1]}
    assert score(pool, **options).equals(score([joined], **options)) and not caplog.text
    pool = run([chat], model=model, out=tmp_path / "other.jsonl", system="Add.", **bare).questions
    with pytest.raises(InputError, match="system="):
        score(pool, **options)
    joined["question"] = f"Add.\n{joined['question']}"
    assert score(pool, system="Add.", **options).equals(score([joined], **options))


def test_a_system_message_keeps_its_role(tiny, tmp_path):
    template = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
    name, network, tokenizer = tiny("llama", "CausalLM", template, **HEADS)
    model = SimpleNamespace(name="m", generate=lambda _: TEXTS[0])
    chat = [{"role": "system", "content": "Add."}, {"role": "user", "content": QUESTION}]
    pool = run([chat], model=model, out=tmp_path / "pool.jsonl", policy="vote:1").questions
    prompt, path = tokenizer([f"system: Add.\nuser: {QUESTION}\n", TEXTS[0]]).input_ids
    logprobs = network(torch.tensor([prompt + path])).logits[0].log_softmax(-1)
    expected = logprobs[range(len(prompt) - 1, len(prompt + path) - 1), path].mean().item()
    found = score(pool, metrics="logprob", language_model=name)["logprob"][0]
    assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("pad", [None, "<|endoftext|>"])
def test_a_reward_model_reads_a_chat_and_keeps_its_scale(tiny, pad):
    template = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
    settings = HEADS | {"num_labels": 1, "pad_token_id": pad and 50256}
    name, network, tokenizer = tiny("llama", "SequenceClassification", template, pad, **settings)
    texts = [*TEXTS, "It is 15 rolls."]
    chats = [f"user: {QUESTION}\nassistant: {text}\n" for text in texts]
    expected = [network(**tokenizer(chat, return_tensors="pt")).logits.item() for chat in chats]
    pool, options = [{"question": QUESTION, "paths": texts}], {"reward_model": name}
    with ThreadPoolExecutor(2) as executor:
        table = score(pool, metrics="reward", executor=executor, **options)
    np.testing.assert_allclose(table["reward"], expected, atol=1e-4)
    assert score(pool, metrics="reward", executor=(again := Worker()), **options).equals(table)
    assert not again.read


def test_a_reward_model_reads_the_chat_that_led_to_the_question(tiny, tmp_path):
    name, *_ = tiny("llama", "SequenceClassification", num_labels=1, **HEADS)
    model = SimpleNamespace(name="m", generate=lambda _: TEXTS[2])
    asked = {"role": "user", "content": "How many are left?"}
    chats = [[{"role": "system", "content": story}, asked] for story in (QUESTION, "Of 4, 1 went.")]
    pool = run(chats, model=model, out=tmp_path / "pool.jsonl", policy="vote:1").questions
    assert score(pool, metrics="reward", reward_model=name)["reward"].nunique() == 2


def test_a_classifiers_label_is_never_guessed():
    pool = [{"question": "The shop is open.", "paths": ["The shop is closed.", "word " * 600]}]
    options = {"metrics": "reward", "reward_model": FAST.nli}
    with pytest.raises(InputError, match="one of contradiction, entailment, neutral"):
        score(pool, **options)
    clash, too_long = score(pool, reward_label="Contradiction", **options)["reward"]
    assert 0.9 < clash <= 1 and np.isnan(too_long)


def test_the_good_label_is_known_by_its_name_or_its_place(tmp_path):
    def reward(*labels):
        save_classifier(tmp_path / "judge", dict(zip(labels, [0.3, 0.7], strict=True)))
        return score([POOL], metrics="reward", reward_model=tmp_path / "judge")["reward"][0]

    assert reward("LABEL_0", "LABEL_1") == pytest.approx(0.7)
    assert reward("good", "bad") == pytest.approx(0.3)
    with pytest.raises(InputError, match="label"):
        reward("neutral", "toxic")
