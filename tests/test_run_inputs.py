"""Test sets, users' questions, and prompts."""

import pytest

from answer_calib.commands.run_inputs import prompt_from, questions_from
from answer_calib.core.errors import InputError
from answer_calib.core.records import Question
from answer_calib.io.datasets import read_questions, sample
from answer_calib.io.pool import write_pool
from answer_calib.llm.examples import OPEN_EXAMPLES, without_coherence
from answer_calib.llm.masking import masks
from answer_calib.paper.release import Release

EGGS = Question(question="How many eggs?", paths=[])


@pytest.mark.parametrize("name", ["gsm8k", "svamp", "multiarith", "mathqa", "csqa"])
def test_test_sets_line_up_with_the_released_paths(release_dir, name):
    ours = questions_from(name, release_dir)
    theirs = Release(release_dir).chosen(name, "few_shot", "cot")
    assert [(q.id, q.gold, q.choices) for q in ours] == [(q.id, q.gold, q.choices) for q in theirs]
    for question in ours:
        for mask in masks(question.question):
            text = f"{mask.conditions} {mask.asked}".replace(mask.unknown, mask.value, 1)
            if question.question.count(mask.unknown) == 0:
                assert "".join(text.split()) == "".join(question.question.split())


@pytest.mark.parametrize(
    ("prompt", "file"), [("few_shot", "question_hardest"), ("no_coherence", "path_no_coherence")]
)
def test_the_authors_prompt_is_used_unchanged(release_dir, prompt, file):
    [message] = prompt_from(prompt, "paper", 4, "svamp", release_dir).turns(EGGS)
    exact = (release_dir / "prompts" / "svamp" / f"{file}.txt").read_text(encoding="utf-8")
    assert message.startswith(exact.rstrip() + "\n\nQuestion: How many eggs?\nAnswer:")


@pytest.mark.parametrize("name", ["no_coherence", "no_relevance"])
def test_spoilt_prompts_keep_the_questions_and_change_every_solution(name):
    own = [
        {"question": "Two and two?", "answer": "Add <<2+2=4>>2 + 2 = 4.\nThat is all.\n#### 4"},
        {"question": "Half of six?", "reference": "Halving six gives 3.", "gold": 3},
    ]
    for examples in (None, own):
        sound, spoilt = (prompt_from(p, examples, 6, None).turns(EGGS) for p in ("few_shot", name))
        assert sound[::2] == spoilt[::2] and "<<" not in "".join(sound)
        assert all(a != b for a, b in zip(sound[1::2], spoilt[1::2], strict=True))


def test_an_incoherent_example_keeps_its_words_and_numbers():
    for example in OPEN_EXAMPLES:
        before, after = (e.solution.replace(".", "") for e in (example, without_coherence(example)))
        assert sorted(before.split()) == sorted(after.split())


def test_a_prompt_file_may_have_a_byte_order_mark(tmp_path):
    (tmp_path / "prompt.txt").write_bytes("\ufeffRésous {this}:\r\n{question}".encode())
    prompt = prompt_from(tmp_path / "prompt.txt", None, 4, None)
    assert prompt.turns(EGGS) == ("Résous {this}:\nHow many eggs?",)


def test_a_spreadsheet_of_questions(tmp_path):
    text = "\ufeffMy questions\r\nID;Question;Answer;Topic\r\n\r\na;Zoé has 2, and 3?;5;sums\r\n"
    (tmp_path / "questions.csv").write_bytes(text.encode())
    [q] = read_questions(tmp_path / "questions.csv")
    assert (q.id, q.question, q.gold, q.Topic) == ("a", "Zoé has 2, and 3?", "5", "sums")


def test_a_pool_is_asked_afresh(tmp_path):
    old = Question(
        id=7, question="Why?", paths=["x"], single_paths={"cot": "y"}, cut_short_by="lead"
    )
    write_pool([old], tmp_path / "pool.jsonl")
    [q] = read_questions(tmp_path / "pool.jsonl")
    assert q.model_dump(exclude_defaults=True) == {"id": 7, "question": "Why?", "paths": ()}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "no questions|empty"),
        ([{"text": "Why?"}], "no 'question' among 'text'"),
        (["Why?", " "], "the question is blank"),
        ([{"id": 1, "question": "Why?"}, {"id": "1", "question": "How?"}], "is also that of"),
        ("gsm9k", "not one of demo, gsm8k"),
    ],
)
def test_bad_questions_are_named(rows, message):
    with pytest.raises(InputError, match=message):
        questions_from(rows)


def test_a_sample_is_seeded():
    every = questions_from("demo")
    ids = [[q.id for q in sample(every, 5, seed)] for seed in (0, 0, 1)]
    assert ids[0] == ids[1] != ids[2] and sample(every, 999) == sample(every, None) == every
