"""Options and labels that a reply rejects, sets of options, and gold that lists or indexes them."""

import pytest
from replies import answers, grades

from answer_calib import InputError, read_answer

PLANETS = ["Mars", "Venus", "Jupiter", "Earth"]
MOODS = ["positive", "negative", "neutral"]
GASES = ["helium", "iron", "neon", "gold"]
SELECT = "Which are gases? Select all that apply."


def cases(table):
    return [(reply, expected) for expected, replies in table.items() for reply in replies]


OPTIONS = {
    None: [
        "I doubt it's B.",
        "I highly doubt that it would be (B).",
        "I don't think the answer is B.",
        "I doubt the answer is (B).",
        "B? No.",
        "Anything but B.",
        "Anything but (B).",
        "I would never pick A.",
        "I wouldn’t go with option D.",
        "I don't think it's B.",
        "It is unlikely to be B.",
        "There is no way it is B.",
        "I doubt it's Mars.",
        "It can't be Mars.",
        "Some say it's B, others C.",
        "Many students would choose B.",
        "My friend likes B.",
        "I'd say A, but the evidence supports C.",
        "Incorrect: B, D",
        "Answer: A to C",
        "Answer: all except B",
        "Es ist nicht B.",
        "不是B。",
    ],
    "C": [
        "It's C. A lot of people say B.",
        "It's C. My friend likes B.",
        "I'm leaning towards C over D.",
        "I'd pick C rather than B.",
        "I'd say C instead of D.",
        "I was going to go with B, but it's C.",
        "I was tempted to pick B, but it is C.",
        "At first I thought B, but it's C.",
        "B is tempting, but I'll go with C.",
        "I wouldn't choose A. C.",
        "Not A, not B. C it is.",
        "No doubt it's C.",
        "Without a doubt it is C.",
        "The one that is not made of rock, or any metal, is C.",
        "Answer: the one that is not rocky is (C).",
        "The best for people is C.",
        "That leaves C.",
        "The answer is B. Wait, no: C.",
        "Some say the answer is B, but it's C.",
        "Probably C.",
        "I think C is right.",
        "Ich wähle C, nicht A.",
        "La respuesta es la C.",
        "答案：不选A，选C。",
    ],
}


LABELS = {
    None: [
        "It is far from positive.",
        "It's unlikely to be positive.",
        "I doubt it is positive.",
        "Anything but positive.",
        "I doubt the label is positive.",
        "I don't think the sentiment is positive.",
        "It lacks anything positive.",
        "Some would say positive.",
        "Positive. Wait, no.",
        "Positive. Actually, that is wrong.",
        "Label: positive\nActually, the ending is negative.",
    ],
    "negative": [
        "Positive. Wait, no: negative.",
        "Positive... no wait, it's negative.",
        "Label: positive\nActually, negative.",
        "Label: positive\nOops.\nLabel: negative",
        "Negative. Wait, let me check. Yes, it is negative.",
        "It looks kind. Wait, it is sarcasm.\nnegative",
        "It is actually negative.",
        "Negative.\nActually this is a clear case.",
        "Label: negative\nReason: slow service, wait was long",
        "No doubt it is negative.",
        "Far from positive, it is negative.",
        "Kategorie: negative",
        "这条评论很差。类别：negative",
    ],
}


@pytest.mark.parametrize(("reply", "expected"), cases(OPTIONS))
def test_a_rejected_option_gets_no_vote(reply, expected):
    reading = read_answer(reply, question="Which planet is largest?", choices=PLANETS)
    assert reading.answer == expected


@pytest.mark.parametrize(("reply", "expected"), cases(LABELS))
def test_a_rejected_label_gets_no_vote(reply, expected):
    assert read_answer(reply, answers="label", choices=MOODS).answer == expected


def test_a_free_label_that_is_taken_back_gets_no_vote():
    assert read_answer("Label: spam\nWait, no: ham", answers="label").answer == "ham"
    assert read_answer("Label: spam\nWait, no.", answers="label").answer is None


SETS = {
    None: [
        "Incorrect: B, D",
        "Answer: A to C",
        "Answer: A through C",
        "Answer: A, C. Also D.",
        "Answer: A, C\nAnd D.",
        "Answer: A, C\n\nD qualifies as well.",
        "Answer: A. C is a gas too.",
        "A is a gas. C is correct.",
        "A is correct. Wait, no. C is correct.",
        "Answer: A, B, C\nWait, B is a metal.",
        "Answer: all except the metals",
        "答案：A或C",
        "错误答案：BD",
    ],
    "A, C": [
        "Answer: all except B and D",
        "All of the above but B, D.",
        "A is correct. C is correct.",
        "Answer: A. C is also right.",
        "A is correct. B is incorrect. C is also correct.",
        "Helium is light, so A is correct. Neon glows, so C is correct.",
        "B is a metal. A and C are correct.",
        "Answer: A, C. B is also wrong.",
        "Answer: A, C. A balloon also floats.",
        "Answer: A, B\nWait, it's A and C.",
        "答案：AC",
        "答案是A和C。",
        "正确选项：A、C",
        "Antwort: A und C",
        "Ответ: A и C",
    ],
    "C": ["B is a metal. Only C is correct.", "A is wrong. C is correct."],
}


@pytest.mark.parametrize("kind", ["auto", "multi-choice"])
@pytest.mark.parametrize(("reply", "expected"), cases(SETS))
def test_a_set_is_read_whole_or_not_at_all(kind, reply, expected):
    assert read_answer(reply, question=SELECT, choices=GASES, answers=kind).answer == expected
    assert answers(reply, kind=kind, question=SELECT, choices=GASES) == [expected]


@pytest.mark.parametrize("kind", ["auto", "multi-choice"])
@pytest.mark.parametrize("gold", [["A", "C"], ["neon", "helium"], [0, 2], "[0, 2]", "0,2", "AC"])
def test_gold_as_a_set(kind, gold):
    paths = ["Answer: A, C", "Answer: A", "Answer: C", "Answer: A, B, C"]
    graded = grades(gold, *paths, kind=kind, question=SELECT, choices=GASES)
    assert graded == [True, False, False, False]


def test_a_list_is_a_set_only_where_the_answers_are():
    assert grades(["A", "C"], "AC", "C, A", "A", kind="auto", choices=GASES) == [True, True, False]
    assert grades(["A", "C"], "A", "C", "B", kind="auto", choices=GASES) == [True, True, False]


@pytest.mark.parametrize("kind", ["auto", "choice", "label", "multi-choice"])
def test_gold_as_an_index(kind, caplog):
    assert grades(1, "iron", "helium", kind=kind, choices=GASES) == [True, False]
    assert caplog.text.count("counted from 0") == 1
    assert grades(1, "1", "7", kind=kind, choices=["1", "7"]) == [True, False]
    with pytest.raises(InputError, match="none of the 'choices'"):
        grades(4, "iron", kind=kind, choices=GASES)


def test_a_list_of_indices():
    assert grades([0, 2], "helium", "iron", "neon", kind="label", choices=GASES) == [
        True,
        False,
        True,
    ]
    assert grades([0, 2], "A, C", "A", kind="multi-choice", choices=[2, 3, 5]) == [True, False]
    with pytest.raises(InputError, match="none of the 'choices'"):
        grades(["A", "Z"], "A", kind="multi-choice", choices=GASES)
