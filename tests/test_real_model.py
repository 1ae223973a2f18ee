"""Generation and verification with SmolLM2-135M-Instruct, in process and through a real server."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from answer_calib import InputError, Request, ask, ask_async, calibrate, load, run, score
from answer_calib.llm import local as local_module
from answer_calib.llm.calls import NO_LIMIT, CallFailed
from answer_calib.llm.local import LocalModel
from answer_calib.llm.prompts import AsGiven, question_given, request_for
from answer_calib.llm.threads import OWN_THREAD

pytest.importorskip("transformers")

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FIGS = [{"question": "Ann has 3 figs and buys 4 more. How many figs does she have?", "gold": 7}]
SMALL = {"model": MODEL, "paths": 2, "shots": 1, "max_tokens": 48, "policy": "full"}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    program, log = (
        Path(sys.executable).with_name("transformers"),
        tmp_path_factory.mktemp("serve") / "log",
    )
    options = f"serve {MODEL} --host 127.0.0.1 --port {port} --device cpu --dtype float32"
    environment = os.environ | {"OMP_NUM_THREADS": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    with log.open("w") as stream:
        process = subprocess.Popen(
            [program, *options.split()], stdout=stream, stderr=stream, env=environment
        )
    try:
        deadline = time.monotonic() + 300
        while not is_up(port):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()
        process.wait()


def is_up(port):
    """The server listens once its model is loaded."""
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def assert_generated_and_verified(out, numbers):
    [question] = load(out)
    ballot = calibrate(question).ballot
    assert len(question.paths) == len({path.text for path in question.paths}) == 2
    assert all(0 < path.tokens <= 48 for path in [*question.paths, question.single_paths["cot"]])
    assert ballot.votes and [v["answer"] for v in question.verification] == list(ballot.votes)
    for verdict in question.verification:
        assert [check["expected"] for check in verdict["checks"]] == numbers
        assert all(verdict["answer"] in c["prompt"] and c["reply"] for c in verdict["checks"])
        path = question.paths[ballot.answers.index(verdict["answer"])]
        assert path.verified == sum(check["passed"] is True for check in verdict["checks"])
    assert any(path.checks for path in question.paths)


def test_in_process(tmp_path, monkeypatch):
    monkeypatch.setenv("ANSWER_CALIB_CACHE", str(tmp_path))
    out = tmp_path / "pool.jsonl"
    [question] = run(FIGS, out=out, logprobs=True, **SMALL).questions
    assert_generated_and_verified(out, ["3", "4"])
    assert run(FIGS, out=out, **SMALL).usage.calls == 0

    recorded = pd.DataFrame([path.signals for path in question.paths])
    scored = score(out, metrics=list(recorded), language_model=MODEL)
    pd.testing.assert_frame_equal(recorded, scored[list(recorded)], rtol=0, atol=1e-3)
    assert len(recorded.columns) == 6
    assert recorded["logprob"].between(-5, 0).all() and recorded["logprob"].std() > 0.01


def test_through_a_real_server(served, tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    out, sampling = tmp_path / "pool.jsonl", {"generation_config": '{"do_sample": true}'}
    questions = [{"question": "Ann has 3 figs and doubles them. How many figs does she have?"}]
    run(questions, out=out, base_url=served, extra_body=sampling, concurrency=1, **SMALL)
    assert_generated_and_verified(out, ["3"])


def test_the_real_server_ignores_the_temperature_unless_told(served, tmp_path, caplog):
    options = SMALL | {"max_tokens": 6, "policy": "vote", "prompt": "zero_shot"}
    questions = [*FIGS, {"question": "Tell me about figs."}]
    run(questions, out=tmp_path / "pool.jsonl", base_url=served, concurrency=1, **options)
    assert "nearly all identical" in caplog.text


def test_asking_a_real_server_from_anywhere(served):
    sampling = {"generation_config": '{"do_sample": true}'}
    options = {"model": MODEL, "base_url": served, "extra_body": sampling, "max_tokens": 4}
    options |= {"policy": "lead:2", "paths": 3, "answers": "exact"}
    question = "Reply with one word: is ice cold?"

    async def in_a_running_loop():
        return [ask(question, **options), await ask_async(question, **options)]

    with ThreadPoolExecutor(2) as threads:
        decisions = [*threads.map(lambda _: ask(question, **options), range(2))]
    for decision in [*decisions, *asyncio.run(in_a_running_loop())]:
        assert decision.interrupted is None and all(path.text for path in decision.paths)
        paths = [*decision.paths, "undrawn"][:3]
        replay = calibrate(paths, question=question, policy="lead:2", answers="exact")
        assert decision.to_dict() == replay.to_dict()


def test_asking_a_local_model_loads_it_once(local, monkeypatch):
    loads, loaded = [], local._loaded
    monkeypatch.setattr(local_module, "_load", lambda name: loads.append(name) or loaded)
    options = {"model": MODEL, "policy": "vote:2", "max_tokens": 6, "temperature": 1.5}
    first, second = ask("Tell a story.", **options), ask("Tell a story.", **options)
    assert loads == [MODEL] and first.paths != second.paths and first.calls == 2


def test_with_no_limit_a_reply_may_fill_the_context_until_it_is_cancelled(local):
    steps = iter([False, False, True])
    [reply] = local.replies([Request(("Tell a story.",), max_tokens=NO_LIMIT)], steps.__next__)
    assert reply.tokens == 3


@pytest.fixture(scope="module")
def local():
    return LocalModel(MODEL, OWN_THREAD)


def test_a_sample_does_not_depend_on_its_batch(local):
    story = Request(("Tell a story.",), temperature=1.0, max_tokens=8)
    longer = Request(("Name the capital of France, and say why it is well known.",), max_tokens=8)
    first, second, greedy = local.replies([story, replace(story, sample=1), longer])
    assert local.replies([replace(story, sample=1)]) == [second] != [first]
    assert "France" in greedy.text and (greedy.tokens, greedy.finish_reason) == (8, "length")


def test_a_system_prompt_takes_its_place_in_the_chat_template(local):
    text = [{"type": "text", "text": "Hello"}]
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}]
    [reply] = local.replies([replace(request_for(AsGiven(), question_given(chat)), max_tokens=1)])
    expected = (
        "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nHello<|im_end|>\n"
        "<|im_start|>assistant\n"
    )
    tokenizer = pytest.importorskip("transformers").AutoTokenizer.from_pretrained(MODEL)
    assert reply.prompt_tokens == len(tokenizer(expected).input_ids)
    text.append({"type": "image_url", "image_url": {"url": "data:,"}})
    with pytest.raises(InputError, match="takes only text"):
        local.replies([request_for(AsGiven(), question_given(chat))])


def test_generation_ends_at_a_stop_string(local):
    [reply] = local.replies([Request(("What is the capital of France?",), 0, 40, (" of",))])
    assert reply.text.endswith(" of") and reply.finish_reason == "stop"


def test_a_prompt_that_is_too_long_fails_alone(local):
    short, long = (Request((text,), max_tokens=1) for text in ("Hello", "word " * 9000))
    [reply], [refusal] = (
        asyncio.run(local.complete(two)) for two in ([short, long], [long, short])
    )
    assert reply.tokens == 1 and isinstance(refusal, CallFailed) and "too long" in str(refusal)


@pytest.fixture
def checkpoint(tmp_path):
    """The model's files in a folder, with changes to one of its JSON files."""
    from huggingface_hub import hf_hub_download

    # Each is asked for by name: the folder of one may be a snapshot that lacks the others.
    needed = ["config", "generation_config", "tokenizer", "tokenizer_config"]
    needed = [*(f"{name}.json" for name in needed), "model.safetensors"]
    files = [Path(hf_hub_download(MODEL, name)) for name in needed]

    def checkpoint(name, **changes):
        for file in files:
            if file.name == name:
                (tmp_path / name).write_text(json.dumps(json.loads(file.read_text()) | changes))
            else:
                (tmp_path / file.name).symlink_to(file)
        return LocalModel(str(tmp_path), OWN_THREAD)

    return checkpoint


def test_a_checkpoints_generation_settings_do_not_change_the_samples(local, checkpoint):
    requests = [Request(("Tell a story.",), 1.0, 8, sample=i) for i in range(2)]
    expected = local.replies(requests)
    settings = {"num_beams": 3, "num_return_sequences": 2, "repetition_penalty": 5.0}
    assert checkpoint("generation_config.json", **settings).replies(requests) == expected


def test_a_thought_that_the_template_opened_is_not_an_answer(local, checkpoint):
    request = Request(("What is 3 + 4?",), max_tokens=4)
    assert local.replies([request])[0].tidied(()).text
    template = "{{ messages[-1].content }}\n<think>\n"
    [reply] = checkpoint("tokenizer_config.json", chat_template=template).replies([request])
    assert reply.tidied(()).reasoning and not reply.tidied(()).text


def test_a_folder_with_no_model_is_one_message(tmp_path):
    with pytest.raises(InputError, match="cannot load"):
        run(FIGS, model=str(tmp_path), out=tmp_path / "pool.jsonl")
