"""The kinds of answer that are asked for by name, and a user's own."""

import json
import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from replies import answers, grades

from answer_calib import InputError, Question, calibrate, read_answer, score

NO_MODEL = ["multi-choice", "label", "text", "exact", "json", "json:a"]


def test_the_shared_cases(shared):
    lines = (shared / "cases" / "more_answers.jsonl").read_text(encoding="utf-8").splitlines()
    cases = [case for case in map(json.loads, lines) if "answers" in case]
    assert cases
    for case in cases:
        assert calibrate(Question(**case), answers=case["answers"]).answer in case["expect"]


def test_the_table_loads_no_reader():
    loaded = "import sys, answer_calib.answers.kinds; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", loaded], text=True).split()
    assert not {"pydantic", "numpy", "answer_calib.answers.reading"} & set(modules)


@pytest.mark.parametrize("name", ["labels", "json:", "text:a", "", 3, object()])
def test_what_is_no_kind_is_refused(name):
    with pytest.raises(InputError, match="answers="):
        read_answer("4", answers=name)


@pytest.mark.parametrize("kind", ["auto", "number", "math", "choice", *NO_MODEL])
def test_an_empty_reply_abstains_with_a_reason(kind):
    for text in ("", " \n", None):
        reading = read_answer(text, answers=kind, choices=["x", "y"])
        assert (reading.answer, reading.reason) == (None, "unreadable")


@pytest.mark.parametrize("kind", sorted(set(NO_MODEL) - {"exact"}))
def test_a_refusal_and_an_unfinished_thought_abstain(kind):
    for refusal in ("I don't know.", "Sorry, I cannot help with that."):
        assert read_answer(refusal, answers=kind).reason == "refused"
        assert kind == "json:a" or answers({"answer": refusal}, kind=kind) == [None]
    assert read_answer('<think>Answer: A {"a": 1}', answers=kind).reason == "cut off"


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("exact", "def f():\n    ret", None),
        ("text", "The answer is New", None),
        ("text", "The answer is New York.\nIt is the largest", "New York"),
        ("multi-choice", "Answer: A,", None),
        ("label", "spam", "spam"),
        ("json:a", '{"a": 1}\nThis is bec', "1"),
        ("json:a", '{"a": 1}\nNo, wait: {"a": 2', None),
        ("json", '{"a": {"b": 1}, "c": ', None),
        ("json", "12", None),
        ("json", '```json\n{"a": 1}\n```\nNo:\n```json\n{"a": ', None),
    ],
)
def test_a_reply_that_ran_out_of_tokens_votes_only_if_its_answer_ended(kind, text, expected):
    reading = read_answer(text, answers=kind, finish_reason="length")
    assert (reading.answer, reading.reason) == (expected, None if expected else "cut off")


@settings(max_examples=60)
@given(st.text('AB ab,.:\n{}[]"\\*-()1`', max_size=30), st.sampled_from([None, ["a", "b."], [""]]))
def test_any_reply_is_read_or_abstains_and_an_answer_equals_itself(text, choices):
    for kind in NO_MODEL:
        first, second = answers(text, text, kind=kind, choices=choices)
        assert first == second
        if first is not None:
            assert grades(text, text, kind=kind, choices=choices) == [True]


def test_exact_changes_nothing():
    texts = [
        "7",
        "007",
        "7 ",
        "if a:\n  b",
        "if a:\n    b",
        "The answer is 7.",
        "<think>x</think>7",
    ]
    assert (
        answers(*texts, kind="exact")
        == answers(*[{"answer": t} for t in texts], kind="exact")
        == texts
    )
    assert grades("007", *texts[:3], kind="exact") == [False, True, False]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("The Beatles", " beatles."),
        ("An apple", "APPLE!"),
        ("Winnie-the-Pooh", "Winnie the Pooh"),
        ("Rock ’n’ Roll", "rock n roll"),
        ("Simon & Garfunkel", "Simon and Garfunkel"),
        ("24,900 miles", "24900 Miles"),
        ("Paris, France", "paris france"),
        ("Straße", "STRASSE"),
        ("東京。", "東京"),
        ("The The", "the the."),
        ("<think>Rome?</think>So the answer is **Paris**.", "Paris"),
        ('{"why": "It is the capital.", "answer": "Paris"}', "paris"),
    ],
)
def test_texts_that_are_the_same(a, b):
    assert len(set(answers(a, b, {"answer": a}, kind="text"))) == 1
    assert grades(a, b, kind="text") == grades(b, a, kind="text") == [True]


@pytest.mark.parametrize(
    "texts",
    [
        ["C", "C++", "C#"],
        ["A", "A+", "A-", "The"],
        ["Vitamin A", "Vitamin"],
        ["I Can't Help Myself", "No Idea Records"],
        ["1.5", "15", "-15", "1/5", "1, 5", "15%", ".15", "$15"],
        ["Apollo 11", "Apollo 13", "11"],
        ["कम", "काम"],
        ["?", "!", "👍", "👎"],
    ],
)
def test_texts_that_differ(texts):
    assert len(set(answers(*texts, kind="text")) - {None}) == len(texts)


MOODS = ["positive", "negative", "very positive", "no_opinion"]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Positive", "positive"),
        ("**NEGATIVE**.", "negative"),
        ("very positive", "very positive"),
        ("No opinion", "no_opinion"),
        ("(B)", "negative"),
        ("B. negative", "negative"),
        ("It starts positive and sours.\nLabel: negative", "negative"),
        ("It starts positive and sours. **Sentiment:** negative (0.9)", "negative"),
        ("Label: positive\nOn reflection, no.\nFinal label: negative", "negative"),
        ("Label:\nnegative", "negative"),
        ("Label: positive\nReason: nothing negative is said.", "positive"),
        ("<label>negative</label>", "negative"),
        ("<think>Label: positive</think>negative", "negative"),
        ("The answer is positive.", "positive"),
        (r"\boxed{\text{negative}}", "negative"),
        ('```json\n{"label": "Negative", "why": "not positive"}\n```', "negative"),
        ('{"mood": "negative", "p": 0.9}', "negative"),
        ("Negative\n\nThe one positive remark is ironic.", "negative"),
        ("Negative. The one positive remark is ironic.", "negative"),
        ("The one positive remark is ironic.\nnegative", "negative"),
        ("This is a positive review, 5 stars of 5.", "positive"),
        ("The review is very positive.", "very positive"),
        ("It is negative rather than positive.", "negative"),
        ("It is not positive; it is negative.", "negative"),
        ("I would classify this review as negative, despite positive parts.", None),
        ("It is not positive.", None),
        ("It isn't really positive.", None),
        ("Is it positive?", None),
        ("Positive or negative.", None),
        ("Label: positive or negative", None),
        ("Somewhat positive. Label: mixed", None),
        ("positive\nnegative", None),
        ("Positively awful.", None),
        ("Some would say positive.\nMood: negative\nConfidence: 0.9", "negative"),
        ("Label: negative\nTopic: food", "negative"),
        ("Negative\n\nThe intent is to warn others.", "negative"),
        ("A positive start.\nSentiment: mixed", None),
    ],
)
def test_label_among_choices(reply, expected):
    assert answers(reply, {"answer": reply}, kind="label", choices=MOODS) == [expected] * 2


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("spam", "spam"),
        (' "Billing Issue". ', "Billing Issue"),
        ("007", "007"),
        ("3", "3"),
        ("It asks for 5 dollars. Label: spam", "spam"),
        ("Category: sci/tech (confidence 0.9)", "sci/tech"),
        ("The sentiment is positive because it says 5 stars.", "positive"),
        ("spam\nIt offers a prize of 5 dollars.", "spam"),
        ("Hmm. It offers a prize.", None),
        ('{"label": "ham", "confidence": 0.9}', "ham"),
        ('{"confidence": 0.9}', None),
        ("It offers a prize of 5 dollars and looks odd.", None),
        ("Hmm. It offers a prize.\nspam", "spam"),
        ("Label: spam or ham", None),
        ("Rating: 4", "4"),
        ("Label: IT", "IT"),
        ("Label: Hardware - Laptop", "Hardware - Laptop"),
        ("Python (snake)", "Python (snake)"),
        ("Label: spam - it offers a prize", "spam"),
    ],
)
def test_label_without_choices(reply, expected):
    assert answers(reply, kind="label") == [expected]


def test_any_number_of_labels():
    intents = [f"intent_{n}" for n in range(800)]
    paths = ["intent_7", "Label: Intent 77", "It is intent_777."]
    assert answers(*paths, kind="label", choices=intents) == ["intent_7", "intent_77", "intent_777"]
    assert grades("INTENT_77", *paths, kind="label", choices=intents) == [False, True, False]


def test_a_label_is_not_mistaken_for_a_letter_or_a_word():
    assert answers("A", "A-", "B", kind="label", choices=["B", "A", "A-"]) == ["A", "A-", "B"]
    assert answers("There is no doubt.", "No, never.", kind="label", choices=["yes", "no"]) == [
        None,
        "no",
    ]
    assert answers("Not spam.", "Spam.", kind="label", choices=["spam", "not spam"]) == [
        "not spam",
        "spam",
    ]
    assert answers("junk mail", kind="label", choices={"spam": "junk mail", "ham": "wanted"}) == [
        "spam"
    ]
    assert grades("us", "US", "us", kind="label", choices=["US", "us"]) == [False, True]
    assert answers("(B)", "b", kind="label", choices=["b", "c"]) == ["c", "b"]
    ratings = ["It is 1.", "It is -1.", "It is 1.5"]
    assert answers(*ratings, kind="label", choices=[1, 5]) == ["1", None, None]
    assert answers("Card lost", "card_lost", kind="label") == ["Card lost"] * 2
    with pytest.raises(InputError, match="'eggs' is none of the 'choices'"):
        grades("eggs", "spam", kind="label", choices=["spam", "ham"])


GASES = {"A": "helium", "B": "iron", "C": "neon", "D": "salt and pepper"}


@pytest.mark.parametrize(
    "reply",
    [
        "A,C",
        "c, a",
        "AC",
        "A C",
        "A, C\n\nBoth are noble.",
        "Iron is solid. Therefore, A and C.",
        "Correct: A, C",
        "Answer: A and C - both are noble",
        "A/C",
        "(A) and (C).",
        "['A', 'C']",
        "A\nC",
        "Helium and neon",
        "A) helium\nC) neon",
        "ANSWER: A, C, A",
        "Answer: **A** and **C**",
        "Answer: A and C, not B",
        "Answer: A, C. B is a metal.",
        "Answer: A, C\nB is a metal.",
        "Answer: A (a noble gas) and C (another)",
        "Answer: A. helium, C. neon",
        "Answer:\n- A\n- C\n\nThe others are solid.",
        "The answer is both A and C because they are noble.",
        "B is a metal. The correct answers are A and C.",
        "The correct options are:\n1. A\n2. C",
        "Iron is solid. Options A and C are correct.",
        "The options are A, B, C and D. I would select A and C.",
        r"So \boxed{A} and \boxed{C}.",
        r"So $\boxed{\text{A, C}}$ it is.",
        "<answer>C; A</answer> and that is all",
        '{"why": "B is solid", "answer": ["C", "A"]}',
        "<think>Answer: B</think>A & C",
    ],
)
def test_spellings_of_one_set(reply):
    assert answers(reply, kind="multi-choice", choices=GASES) == ["A, C"]
    assert grades("CA", reply, "A, B", "A", kind="multi-choice", choices=GASES) == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(
    "reply",
    [
        "Answer: A or C",
        "Answer: A, F",
        "Answer: A-C",
        "Answer: A. C.",
        "A and C are gases.\nB not so.",
        "A and C are not correct.",
        "B and D are incorrect.",
        "The wrong answers are B and D.",
        "Answer: A because it is noble, and C because it is too.",
        "Answer:\n- A: it is noble\n- C: it is too",
        "A is a gas.\nB is a metal.\nC is a gas.",
        "A. True\nB. False\nC. True",
        "A. helium is a gas\nC. neon is a gas",
    ],
)
def test_part_of_a_set_is_never_the_answer(reply):
    assert answers(reply, kind="multi-choice", choices=GASES) == [None]


def test_other_sets():
    replies = ["Answer: none", "All of the above.", "salt and pepper", {"answer": ["C", "A"]}]
    assert answers(*replies, kind="multi-choice", choices=GASES) == [
        "none",
        "A, B, C, D",
        "D",
        "A, C",
    ]
    assert answers("C and A", "3, 1", "Red, blue", kind="multi-choice") == [
        "A, C",
        "1, 3",
        "blue, red",
    ]
    listed = "Which are gases?\nA) helium\nB) iron\nC) neon"
    assert answers("neon, helium", kind="multi-choice", question=listed) == ["A, C"]
    assert grades(["A", "C"], "AC", "A", kind="multi-choice") == [True, False]
    assert grades(["A, C", "B"], "AC", "B", "ABC", kind="multi-choice") == [True, True, False]


def move(reply):
    found = re.search(r"MOVE (\w+)", reply)
    return found and found[1].lower()


def test_a_function_reads_replies_given_answers_and_gold():
    paths = ["MOVE E4", {"answer": "e4"}, {"answer": "MOVE E4"}, "I resign", "MOVE D4"]
    for gold in ("e4", "MOVE E4"):
        assert grades(gold, *paths, kind=move) == [True, True, True, False, False]
    assert grades("3", "x=3", "x=4", kind=lambda reply: reply.split("=")[1]) == [True, False]
    assert answers("0", "false", "[1,2]", "null", kind=json.loads) == ["0", "false", "[1, 2]", None]


def test_a_function_that_fails_is_named_with_the_reply():
    with pytest.raises(InputError, match=r"question 5: .*IndexError.* on 'none'") as caught:
        answers("none", kind=lambda reply: reply.split("=")[1], id=5)
    assert isinstance(caught.value.__cause__, IndexError)
    with pytest.raises(InputError, match="should return text or None"):
        answers("x", kind=re.compile("x").search)


class Near:
    def read(self, reply):
        return reply.removeprefix("~")

    def same(self, a, b):
        return abs(float(a) - float(b)) < 0.5


def test_an_object_groups_and_grades_by_its_own_equality():
    assert answers("~3.1", "2.9", "5", kind=Near()) == ["3.1", "3.1", "5"]
    assert grades(3, "~3.1", "2.9", "5", kind=Near()) == [True, True, False]
    with pytest.raises(InputError, match=r"pass Near\(\)"):
        read_answer("4", answers=Near)


def test_score_grades_by_the_kind_or_by_outside_grades():
    pool = [
        {"gold": "spam", "paths": ['{"a": "spam"}', '{"a": "ham"}']},
        {"paths": [{"text": "x", "correct": True}, "y"]},
    ]
    accuracy = score(pool, metrics="accuracy", answers="json:a")["accuracy"]
    assert accuracy.fillna(-1).tolist() == [1, 0, 1, -1]
    with pytest.raises(InputError, match="answers= goes with"):
        score(pool, metrics="accuracy", answers="text", protocol="paper")
