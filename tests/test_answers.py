"""Reading, voting and grading under the standard protocol. All cases are model-labelled."""

from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from replies import answers, grades, same_answer

from answer_calib import InputError, read_answer
from answer_calib.learning.arithmetic import check_sums

PENS = "Ada buys 3 boxes of 6 pens at $2 a box. How many pens does she have?"
PLACES = {"A": "garden", "B": "kitchen", "C": "library", "D": "public library", "E": "station"}
VALUES = {"a": "12 km", "b": "1 / 3", "c": "rs . 1,200", "d": "3 : 4", "e": "none of these"}


@pytest.mark.parametrize(
    "text",
    [
        "18",
        "18.",
        "18 pens",
        "**18**",
        "... so 18.",
        "... 18 dollars.",
        "3 * 6 = 18",
        "3*6=18",
        "3 x 6 = <<3*6=18>>18 pens\n#### 18",
        "She has 3 x 6 = 18 pens in the 3 boxes.",
        "She has 18 pens (3 x 6).",
        "She has 18 pens, because each of the 3 boxes holds 6.",
        "After buying 3 boxes, she has 18 pens.",
        "She pays $6 and has 18 pens.",
        "She has eighteen pens.",
        "The answer is eighteen.",
        "The answer is 18 (3 x 6).",
        "The answer is 3 x 6 = 18.",
        "The answer is: 18",
        "The answer is 18, not 9.",
        "The answer is not 9. It is 18.",
        "The answer is 9. Wait, that is wrong. The answer is 18.",
        "The answer is 9. Wait, I added. 3 x 6 = 18. So she has 18 pens.",
        "The answer is 18. Check: 18 / 3 = 6.",
        "She has 18 pens.\n\nCheck: 18 / 6 = 3 boxes.",
        "She has 18 pens. Let me know if you have any other questions!",
        "She has 18 pens. I hope this helps",
        "Answer: Ada has 3 boxes.\nEach has 6, and 3 x 6 = 18.\nSo she has 18 pens.",
        "Answer: Let's think step by step. 3 x 6 = 18.",
        "Answer:\nTherefore, 3 boxes of them hold a total of 18 pens.",
        "**Answer:** 18 pens",
        "**Answer**: Ada has **18** pens in 3 boxes.",
        "### Final Answer\n\nAda has **18 pens**.",
        "## Answer\n18",
        "#### 1. Multiply\n3 x 6 = 18\n#### 2. Conclude\nShe has 18 pens.",
        "1. There are 3 boxes.\n2. Each has 6.\n3. That makes 18.\n4. Done.",
        "- Boxes: 3\n- Pens in each: 6\n- Total: 18",
        "| Boxes | Pens |\n|---|---|\n| 3 | 18 |\n\nAda has 18 pens.",
        "Final Answer: The final answer is $18$. I hope it is correct.",
        "The final answer is $\\boxed{18}$.",
        "\\[\n\\boxed{18 \\text{ pens}}\n\\]",
        "The answer is:\n\\[\n18\n\\]",
        "So she has \\(3 \\times 6 = 18\\) pens.",
        "$$\n3 \\times 6 = 18\n$$",
        "\\boxed{\\textbf{18}}",
        "\\boxed{x = 18}",
        "\\boxed{9} is wrong. Final answer: 18",
        "I will put the answer in \\boxed{}. She has 18 pens.",
        "<answer>18</answer>",
        "<think>9?</think><answer>\n18\n</answer>",
        '{"reasoning": "3 boxes of 6", "answer": 18}',
        '```json\n{"answer": "18", "confidence": 0.9}\n```',
        "So \\boxed{9}, or is it?</think>She has 18 pens.",
        "<THINK>The answer is 9.</THINK> 18",
        "<|channel|>analysis<|message|>Answer: 9<|end|><|channel|>final<|message|>18<|return|>",
        "The answer is 18.\n\nQ: Bo has 4 hats. How many hats?\nA: The answer is 4.",
        "She has 18 pens.\nQuestion 2: What is 5 + 5?\nAnswer: 10",
        "She has 18 pens. Question: What is 5 + 5? Answer: 10",
        "#### 18\n\n[Question]Bo has 4 hats.\n#### 4",
        "The answer is 18.\n\nBo has 4 hats and buys 1. How many hats has he?\nThe answer is 5.",
        "She has 18 pens.\n\nBo has 4 hats and buys 1. How many hats has he?\nHe has 5 hats.",
        "18<|endoftext|>The answer is 7.",
        f"Question: {PENS}\nAnswer: 18",
        f"Let me restate it.\n**Question:** {PENS}\nShe has 18 pens.",
        "Question 1: How many boxes?\nAnswer: 3\nQuestion 2: How many pens?\nAnswer: 18",
        "İİİ. The answer is 18.",
        "3 x 6 = 18\r\nThe answer is 18\r\n",
        "The answer is\u00a018.",
        "答案是 18。",
    ],
)
def test_ways_of_concluding(text):
    reading = read_answer(text, question=PENS)
    assert (reading.answer, reading.reason) == ("18", None)
    assert any(form in text[slice(*reading.span)] for form in ("18", "eighteen"))


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("$1,234,567.50", "1234567.5"),
        ("Rs. 1,00,000", "100000"),
        ("€5", "5"),
        ("\\$5", "5"),
        ("-$5", "-5"),
        ("$-5", "-5"),
        ("−5", "-5"),
        ("negative 5", "-5"),
        ("-0", "0"),
        ("007", "7"),
        (".5", "0.5"),
        ("25%", "25"),
        ("$25\\%$", "25"),
        ("2 1/2 hours", "2.5"),
        ("2½", "2.5"),
        ("2/6", "1/3"),
        ("$-\\frac{3}{4}$", "-0.75"),
        ("\\dfrac12", "0.5"),
        ("1.5 million", "1500000"),
        ("1e-3", "0.001"),
        ("$6.02 \\times 10^{3}$", "6020"),
        ("about 80cm", "80"),
        ("$90^\\circ$", "90"),
        ("12 m^2", "12"),
        ("x = 4", "4"),
        ("12345678901234567890123", "12345678901234567890123"),
    ],
)
@pytest.mark.parametrize("frame", ["The answer is {}.", "So we get {}.", "\\boxed{{{}}}", "{}"])
def test_ways_of_writing_a_number(frame, written, value):
    assert read_answer(frame.format(written)).answer == value
    assert answers({"answer": written}) == [value]


@pytest.mark.parametrize(
    ("question", "text", "expected"),
    [
        (None, "The side is $2\\sqrt{3}$.", "2\\sqrt{3}"),
        (None, "The side is $2\\sqrt{3}$ units long.", "2\\sqrt{3}"),
        (None, "The answer is 6th.", "6"),
        (None, "The answer is 1 200.", "1200"),
        (None, "\\boxed{\\sum_{k=1}^n k}", "\\sum_{k=1}^n k"),
        (None, "The answer is 5π.", "5\\pi"),
        (None, "The answer is 2x + 1.", "2x + 1"),
        (None, "The answer is 3:4.", "3:4"),
        (None, "The answer is 3:45 pm.", "3:45 pm"),
        (None, "The answer is 05/01/2021.", "05/01/2021"),
        (None, "The answer is (2, 5).", "(2, 5)"),
        (None, "\\boxed{\\{1, 2\\}}", "\\{1, 2\\}"),
        (None, "\\boxed{\\text{Evelyn}}", "Evelyn"),
        (None, "The answer is (B).", "B"),
        (None, "The answer is (B) 24.", "B"),
        (None, "Answer: B", "B"),
        (None, "Yes, because 7 is prime.", "yes"),
        ("Is 7 prime?", "Yes. It has only 2 divisors.", "yes"),
        ("Is 9 prime?", "9 = 3 x 3, so the answer is no.", "no"),
        ("Is 9 prime?", "9 = 3 x 3. So, **no**, it is not.", "no"),
        ("Is 9 prime?", "9 has 3 divisors.", None),
        ("Can you tell me what 3 x 6 is?", "3 x 6 = 18.", "18"),
        ("What is the capital of France?", "Paris", "Paris"),
        ("What is the capital of France?", "The capital of France is Paris.", "Paris"),
        ("What is the capital of France?", "The answer is Paris, a city of 2 million.", "Paris"),
        ("What is the capital of the USA?", "The answer is Washington D.C.", "Washington D.C"),
        ("Who wrote Emma?", "**Jane Austen** wrote it in 1815.", "Jane Austen"),
        (
            "Who wrote Emma?",
            "Answer: Jane Austen\nExplanation: it came out in 1815.",
            "Jane Austen",
        ),
        ("Who wrote The Hobbit?", "The answer is J. R. R. Tolkien.", "J. R. R. Tolkien"),
        ("Which mission landed first?", "The answer is Apollo 11.", "Apollo 11"),
        ("Which is larger, 9.9 or 9.11?", "So the larger one is 9.9.", "9.9"),
        ("What is water?", "The answer is H2O.", "H2O"),
        ("Join the last letters.", 'The answer is "nk".', "nk"),
    ],
)
def test_formulas_and_short_text(question, text, expected):
    assert read_answer(text, question=question).answer == expected


@pytest.mark.parametrize(
    ("text", "finish_reason", "reason"),
    [
        ("", None, "unreadable"),
        ("Pens are useful things to have around.", None, "unreadable"),
        ("Dogs bark.", None, "unreadable"),
        ("The answer is 18 or 19.", None, "unreadable"),
        ("The answer is either 18 or 19.", None, "unreadable"),
        ("She has between 10 and 20 pens.", None, "unreadable"),
        ("3 x 6 = 18. Next, let me work out the price.", None, "unreadable"),
        ("I'm sorry, but I can't help with that.", None, "refused"),
        ("She has 3 boxes, but there is not enough information.", None, "refused"),
        ("Answer: cannot be determined", None, "refused"),
        ("I don't know.\nQ: What is 2 + 2?\nA: 4", None, "refused"),
        ("", "content_filter", "refused"),
        ("<think>The answer is 18.", None, "cut off"),
        ("3 x 6 = 18, and then we add the", None, "cut off"),
        ("3 x 6 = 18.\n18 + 2 =", None, "cut off"),
        ("3 x 6 = 18.\nStep 2: Work out how man", None, "cut off"),
        ("So we have $\\frac{18}{2", None, "cut off"),
        ("3 x 6 = 18.", "length", "cut off"),
        ("The answer is 1", "length", "cut off"),
        ("The answer is \\boxed{1", "max_tokens", "cut off"),
    ],
)
def test_no_answer_has_a_reason(text, finish_reason, reason):
    reading = read_answer(text, question=PENS, finish_reason=finish_reason)
    assert (reading.answer, reading.span, reading.reason) == (None, None, reason)


@pytest.mark.parametrize(
    "text", ["The answer is 18. Also, we", "\\boxed{18}", "She has 18 pens.\nQ: Bo has 4"]
)
def test_an_answer_given_before_the_cut_counts(text):
    assert read_answer(text, finish_reason="length").answer == "18"


@pytest.mark.parametrize(
    ("text", "choices", "expected"),
    [
        ("b", PLACES, "B"),
        ("(B)", PLACES, "B"),
        ("B. kitchen", PLACES, "B"),
        ("B) kitchen\n\nThat is where the oven is.", PLACES, "B"),
        ("ANSWER: $B$", PLACES, "B"),
        ("\\boxed{\\text{(B) kitchen}}", PLACES, "B"),
        ("**Answer: B. kitchen**", PLACES, "B"),
        ("The answer is A because roses grow there.", PLACES, "A"),
        ("Answer: A garden", PLACES, "A"),
        ("The answer is a kitchen.", PLACES, "B"),
        ("The answer is (B), not (A).", PLACES, "B"),
        ("The answer is not (A). So it must be (B).", PLACES, "B"),
        ("The correct option is B.", PLACES, "B"),
        ("I would choose B.", PLACES, "B"),
        ("B is the correct answer.", PLACES, "B"),
        ("Option B is correct. Option A is wrong.", PLACES, "B"),
        ("You cook in the kitchen, not the garden.", PLACES, "B"),
        ("The answer is the public library.", PLACES, "D"),
        ("The answer is (A) or (B). On balance, (B) fits best.", PLACES, "B"),
        ("The answer is A or B.", PLACES, None),
        ("The answer is (A), (B) and (C).", PLACES, None),
        ("(A) has roses.\n(B) has ovens.\n(C) has books.", PLACES, None),
        ("The answer is F.", PLACES, None),
        ("A dog barks.", PLACES, None),
        ("The answer is C, 1200.", VALUES, "c"),
        ("So it costs $1,200.00.", VALUES, "c"),
        ("The answer is 0.33.", VALUES, "b"),
        ("So the ratio is 3:4.", VALUES, "d"),
        ("It is 13, so the answer is not among the options.", VALUES, "e"),
        ("The answer is 13.", VALUES, None),
        ("The answer is a + b.", VALUES, None),
        ("The answer is option 2.", {"1": "red", "2": "blue"}, "2"),
        ("The answer is 2.", {"1": "red", "2": "blue"}, "2"),
        ("Yes, it is.", {"A": "yes", "B": "no"}, "A"),
        ("The answer is I.", dict(zip("ABCDEFGHIJ", "qrstuvwxyz", strict=True)), "I"),
        ("\\boxed{\\sqrt{2}}", {"A": "$\\sqrt{2}$", "B": "2"}, "A"),
    ],
)
def test_multiple_choice(text, choices, expected):
    assert read_answer(text, choices=choices).answer == expected


def test_options_listed_in_the_question():
    listed = "What is 4 times 6?\n(A) 12\n(B) 24\n(C) 36"
    assert answers("The answer is 24.", "The answer is B.", question=listed) == ["B", "B"]
    parts = "(a) Find x. (b) Find y. (c) Find their sum."
    assert answers("The answer is 24.", question=parts) == ["24"]


def test_equal_answers_share_the_first_spelling():
    assert set(answers("Answer: The Nile", {"answer": "nile."}, "**NILE**")) == {"The Nile"}
    assert set(answers({"answer": 0.5}, "It is 1/2.", "So 50%.", "\\boxed{\\frac12}")) == {"0.5"}
    assert answers("So 50%.", "So 50.", "So 0.5.") == ["50", "50", "0.5"]
    assert set(answers("Answer: 1/3", "Answer: 0.3333333")) == {"1/3"}
    assert set(answers("Answer: 2(x + 1)", "Answer: 2 + 2x")) == {"2(x + 1)"}


def test_chatter_does_not_vote_against_numbers():
    assert answers("Hm.", "No idea.", "The answer is 6.") == [None, None, "6"]
    assert answers("Paris.", "Paris", "It is 6.") == ["Paris", "Paris", "6"]
    assert answers("The answer is undefined.", "It is 6.") == ["undefined", "6"]


def test_a_given_answer_is_used_instead_of_the_text():
    paths = [{"text": "It is 7.", "answer": a} for a in ("$18.00", "", "I don't know", None)]
    assert answers(*paths) == ["18", None, None, "7"]
    paths = [{"answer": a} for a in ("b", "(B)", "Kitchen", "B. kitchen", "attic")]
    assert answers(*paths, choices=PLACES) == ["B", "B", "B", "B", None]


@pytest.mark.parametrize(
    ("gold", "choices", "right", "wrong"),
    [
        (18, None, "18.00", "-18"),
        ("18.0", None, "$18", "18.01"),
        ("$1,200", None, "1200", "1.2"),
        (0, None, "0", "1"),
        (0.1 + 0.2, None, "0.3", "0.31"),
        (1000000, None, "1 million", "1000001"),
        ("2 + 16 = 18\n#### 18", None, "18", "16"),
        ("\\frac{1}{4}", None, "25%", "2.5"),
        ("25%", None, "0.25", "2.5"),
        (True, None, "Yes", "No"),
        ("(B)", None, "B", "C"),
        ("(B)", PLACES, "the kitchen", "C"),
        ("Kitchen", PLACES, "(B)", "C"),
        (1200, VALUES, "c", "a"),
        ("C++", None, "c++", "C"),
    ],
)
def test_gold(gold, choices, right, wrong):
    paths = [f"The answer is {right}.", f"The answer is {wrong}.", "I cannot tell."]
    assert grades(gold, *paths, choices=choices) == [True, False, False]


@pytest.mark.parametrize(("gold", "choices"), [("attic", PLACES), ("n/a", None)])
def test_gold_that_nothing_could_match_is_refused(gold, choices):
    with pytest.raises(InputError, match=r"question 'q7': the 'gold'"):
        grades(gold, "B", id="q7", choices=choices)


def test_blank_gold_grades_nothing():
    assert grades(" ", "B") == [None]


def test_reading_ignores_gold():
    assert answers("It is 4 or so, or 5.", gold=4) == answers("It is 4 or so, or 5.", gold=5)


@pytest.mark.parametrize(
    ("text", "verdicts"),
    [
        ("2 + 3 * 4 = 14 and (2 + 3) x 4 = 21", [True, False]),
        ("$1,200 ÷ 7 = $171.43", [True]),
        ("1/4 = 25%", [True]),
        ("5 - 8 = -3", [True]),
        ("2x + 3 = 7, y - 3 + 1 = 5, 2^3 + 1 = 9, 1 + 1 = 4 - 2", []),
        ("1 / 0 = 5", []),
    ],
)
def test_sums(text, verdicts):
    assert check_sums(text) == verdicts


@settings(derandomize=True, deadline=None)
@given(st.fractions(-(10**9), 10**9, max_denominator=1000))
def test_every_value_survives_being_written_and_read(value):
    answer = read_answer(f"The answer is {value}.").answer
    assert Fraction(answer) == value and same_answer(answer, str(value))


PIECES = [
    *"01.,/-+=$%(){}[]*^!?:xaBe½²٣İßπ\\",
    *["12", "**", "\\frac", "\\boxed{"],
    *["\n", " ", " or ", "answer is ", "Answer:", "####", "</think>", "<think>", "\nQ:", "so "],
    *["<answer>", "</answer>", '{"answer": "', '"}', "```a\n", "✓", "答案是", " und ", "k", "A, C"],
]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join), st.sampled_from([None, VALUES]))
def test_any_text_gives_an_answer_with_a_span_or_a_reason(text, choices):
    reading = read_answer(text, question=text, choices=choices)
    if reading.answer is None:
        assert reading.reason and not reading.span
    else:
        assert 0 <= reading.span[0] < reading.span[1] <= len(text)
        assert reading.rule and (not choices or reading.answer in choices)
    assert len(answers(text, {"answer": text}, "\\boxed{" + text + "}", choices=choices)) == 3


@pytest.mark.parametrize("piece", ["9", "1,", "{", "\\boxed{", " ", "answer is ", "a\n", "(", "$1"])
def test_a_megabyte_of_one_thing(piece):
    filler = piece * (10**6 // len(piece))
    assert answers(filler + "\nThe answer is 18.", {"answer": filler})[0] == "18"
    assert len(answers("The answer is " + filler, filler, choices=VALUES)) == 2


EGGS = "Jo has 16 eggs, uses 3 and 4, and sells the rest at $2. How much does she make every day?"


@pytest.mark.parametrize(
    "text",
    [
        "To get the answer:\n\n1. **Left:** 16 - 7 = 9\n2. **Pay:** 9 × 2 = 18\n\nShe makes $18.",
        "Answer:\n1. 16 - 7 = 9 eggs\n2. 9 x 2 = 18\n\nShe makes $18.",
        "**$18**\n\nShe uses 3 + 4 = 7 eggs, which leaves 16 - 7 = 9 to sell at $2 each.",
        "Jo makes **$18 per day**.\n\nIn detail:\n- Eggs sold: 9\n- Price: $2 each",
        "Jo makes **$18** every day. Over a week, that would be $126.",
        "She has **9** eggs left. She makes $18 every day.",
        "She has **9** eggs left.\n\n9 x 2 = 18",
        "She sells 9 eggs, earning $18.\n\nConfidence: 95%",
        "The answer is $18.\n\nShall I show how the answer is affected if the price is $3?",
        "**Answer: $18**\n\nSome forget the 4, in which case the answer is $26.",
        "So Jo makes $18 a day.\n\n*Note: if she sold 4 more, the answer would be $26.*",
        "Answer: Jo sells 9 eggs. She makes $18 a day.",
        "We don't know the price of hens, but it doesn't matter: she makes 9 × 2 = $18.",
        "I can't tell whether she keeps any, but assuming not, she makes $18.",
        "She makes $18.\n\nBo has 40 cows and sells 12. How many remain?\nThe answer is 28.",
    ],
)
def test_text_around_the_conclusion(text):
    assert read_answer(text, question=EGGS).answer == "18"


def test_answering_first_in_words():
    text = "**B) kitchen**\n\nAlthough a garden is closest to the herbs, it has no oven."
    assert answers(text, choices=PLACES) == ["B"]
    text = "**Canberra** is the capital. It was founded in 1913."
    assert answers(text, question="What is the capital of Australia?") == ["Canberra"]


@pytest.mark.parametrize(
    ("paths", "gold", "shown", "correct"),
    [
        (["So 25%.", "So 25%.", "So 0.25."], "25", ("25",) * 3, (True,) * 3),
        (["So 25%.", "So 25%.", "So 0.25."], "0.25", ("25",) * 3, (True,) * 3),
        (["So 25%.", "So 0.25.", "So 1/4."], "25", ("0.25",) * 3, (True,) * 3),
        (["25% of 20 is 5. The answer is 5.", "So 0.05."], "5", ("5", "0.05"), (True, False)),
        (["150% more. The answer is 50.", "\\boxed{50}"], "0.5", ("50",) * 2, (False,) * 2),
        (["\\boxed{50\\%}"], "0.5", ("50",), (True,)),
        (["The answer is 1.2k.", "So 1.2."], "1200", ("1200", "1.2"), (True, False)),
        (["$\\boxed{2}$ and $\\boxed{3}$", "\\boxed{3}"], "2, 3", ("2, 3", "3"), (True, False)),
        (
            ["The answer is 3 hours and 45 minutes.", "It takes 3 hours and 10 minutes."],
            "3 hours 45 minutes",
            ("3 hours 45 minutes", "3 hours 10 minutes"),
            (True, False),
        ),
    ],
)
def test_only_equal_answers_are_merged(paths, gold, shown, correct):
    assert (tuple(answers(*paths)), tuple(grades(gold, *paths))) == (shown, correct)


def test_unknown_is_an_answer_where_it_is_offered():
    paths = ["The answer is Unknown.", "Unknown", {"answer": "unknown"}, "The answer is true."]
    question = "Is it true, false or unknown?"
    assert grades("Unknown", *paths, question=question) == [True, True, True, False]
    assert answers(*paths[:3], question=PENS) == [None, None, None]


def test_the_unit_that_is_asked_for_stands_alone():
    text = "The answer is 35 minutes and 40 seconds."
    assert answers(text, question="How long does it take, in minutes?") == ["35"]
    assert answers("The answer is 2 hours and 9 hours.") != ["2 hours 9 hours"]


def test_a_note_that_concludes_is_read():
    assert answers("So it is 2.5.\nNote: bags are whole. Therefore, it is 3.") == ["3"]
