"""Judges, confidences, second thoughts, units and colours, in many wordings. All model-labelled."""

import pytest
from replies import answers, grades

from answer_calib import read_answer

RATE = {"question": "Rate the reply from 1 to 10."}
FIVE = {"question": "On a scale of 1 to 5, how helpful is the response?"}
PAIR = {"question": "Which assistant answered better?"}
PASS = {"question": "Did the code meet the spec? Answer PASS or FAIL."}
GRADE = {"question": "Problem: how many pens are in 3 boxes of 6? Student: 18. Judge the student."}
BOOKS = {"question": "A shelf has 8 rows of 12 books. 7 are lent out. How many books remain?"}
SEATS = {"question": "A bus has 40 seats and 13 are taken. How many seats are free?"}
CITY = {"question": "What is the capital of Canada?"}
MAIL = {"question": "Is this message spam or ham? 'Lunch at 1?'"}
LABEL = MAIL | {"choices": ["spam", "ham"], "answers": "label"}
GAS = {"question": "Which gas is noble?", "choices": ["oxygen", "nitrogen", "argon", "chlorine"]}
PRIME = {"question": "Is 91 prime?"}

WORDINGS = {
    "ratings": [
        (RATE, "7", "It is mostly fine.\nFinal rating - 7"),
        (RATE, "7", "Seven out of ten."),
        (RATE, "7", "My initial rating was 8, but given the error I am lowering it to 7."),
        (RATE, "7", "The response misses 2 edge cases.\n\n**Rating: [[7]]**"),
        (RATE, "7", "**Score:** 7/10\n\nIt handles 3 of the 5 requirements."),
        (RATE, "7", "I'd rate this a 7 out of 10. It has 2 small errors."),
        (RATE, "7", "Overall, this deserves a solid 7/10."),
        (RATE, "7", "Accuracy: 9/10\nClarity: 5/10\nOverall: 7/10"),
        (RATE, "7", "- Accuracy score: 9\n- Style score: 5\n\n**Final score: 7**"),
        (RATE, "7", "7/10 - good, but section 2 is thin."),
        (RATE, "7", "7\n\nThe reply gets 4 facts right."),
        (RATE, "7", "<score>7</score>\n<feedback>Fix line 3.</feedback>"),
        (RATE, "7", "### Rating\n7\n\n### Why\nIt skips 2 steps."),
        (RATE, "7", "Rating: [[7]]\n\nA perfect answer would get [[10]]."),
        (RATE, "7", "My rating is 7, because 2 claims lack support."),
        (RATE, "7", "This reply earns a 7. There are 3 typos in it."),
        (RATE, "7", "Score (1-10): 7"),
        (RATE, "7.5", "Rating: 7.5 / 10"),
        (RATE, "7", "On a scale of 1 to 10, I would put it at 7."),
        (FIVE, "4", "It is helpful, though 1 link is dead.\n\nTotal rating: 4"),
        (FIVE, "4", "4 out of 5 stars"),
        (FIVE, "4", "Helpfulness: 4/5"),
        (FIVE, "4", "It covers 2 points well. So the overall score is 4. [RESULT] 4"),
        (RATE, "7", "Rating: [7]"),
        (RATE, "7", "Score - 7/10"),
        (RATE, "7", "The score is 7/10 because 2 of the 3 claims hold."),
        (RATE, "7", "This deserves 7 points of a possible 10."),
        (RATE, "7", "The answer is 24, as it says.\nScore: 7"),
        (FIVE, "4", "★★★★☆ (4/5)"),
        ({"question": "How good is this essay, out of 10?"}, "7", "A solid 7/10, with 2 flaws."),
        ({}, "8", "Rating: 8/10"),
        ({}, "0.8", "The probability is 8/10."),
        (GRADE, "9", "The working is sound, in 2 steps.\nScore: 9/10"),
    ],
    "verdicts": [
        ({}, "PASS", "The model's final answer is 12, which matches.\nResult: PASS"),
        (BOOKS, "89", "The answer is 89.\nAssessment: CORRECT"),
        ({}, "FAIL", "Two of the 3 tests break.\nVERDICT - FAIL"),
        ({}, "Incorrect", "**Verdict:** Incorrect\n\nThe correct answer is $\\boxed{16}$."),
        ({}, "INCORRECT", "The reference answer is 16.\nEvaluation: INCORRECT"),
        (PASS, "FAIL", "Overall: FAIL\n\nStyle: PASS\nTests: FAIL\nDocs: PASS"),
        (PASS, "FAIL", "I leaned to PASS, but the missing test makes it a FAIL."),
        (PASS, None, "This is not a PASS."),
        (PAIR, "B", "Response A is better on style, but overall Response B is better."),
        (PAIR, "B", "Assistant B outperforms Assistant A on all 3 criteria."),
        (PAIR, "B", "B is clearly superior, as A makes 2 mistakes."),
        (PAIR, "B", "Response B is the clear winner. Response A could be better."),
        (PAIR, "1", "I prefer Response 1. Response 2 rambles on."),
        (PAIR, None, "Neither Response A nor Response B is better."),
        ({}, "B", "After comparing both, Assistant B's response is better."),
        (PAIR, "A>>B", "Assistant B invents 2 sources.\n\nMy final verdict is: [[A>>B]]"),
        (PAIR, "A=B", "Both reach 42. My final verdict is tie: [[A=B]]"),
        (PAIR, "B>A", "**Verdict:** [[B > A]]"),
        (PAIR, "B", "Assistant A makes 3 errors.\n\n**Winner: B**"),
        (PAIR, "B", "[[B]]\n\nAssistant A fails test 2."),
        (PAIR, "tie", "Both are fine.\nVerdict: tie"),
        (PASS, "FAIL", "It passes 9 of the 10 tests.\n\n**Verdict: FAIL**"),
        (PASS, "FAIL", "Verdict: FAIL (2 tests are red)"),
        (PASS, "FAIL", "VERDICT: FAIL\nREASON: line 14 throws."),
        (PASS, "FAIL", "## Verdict\n\n**FAIL** — it ignores requirement 3."),
        (PASS, "PASS", "All 12 checks succeed.\n\nResult: PASS"),
        (PASS, "PASS", "<verdict>PASS</verdict>"),
        (PASS, "PASS", "✅ PASS"),
        (PASS, "FAIL", "FAIL: the loop stops at 9."),
        (PASS, "FAIL", "The verdict is FAIL, since 2 cases break."),
        (PASS, "FAIL", "Test 3 breaks.\nAssessment: FAIL"),
        (PASS, "FAIL", "Test 3 breaks, so the code does not meet it.\n\nFAIL"),
        (PAIR, "B", "Response B is better than Response A because it has 2 examples."),
        (PAIR, "B", "Winner: Assistant B"),
        (PAIR, "A>B", "Verdict: [A>B]"),
        (PASS, "FAIL", "2 of 3 tests pass.\n\n**Verdict:** ❌ FAIL"),
        (PASS, "FAIL", "Test 1: PASS\nTest 2: FAIL\nTest 3: PASS\n\nOverall: FAIL"),
        (PASS, "FAIL", "It passes 3 of 4 tests, so this is a FAIL."),
        (PASS, "FAIL", "FAIL. The correct answer is 18."),
        ({}, "FAIL", "Status: FAIL\nReason: 2 tests are red."),
        ({}, "INCORRECT", "The student said 12 but the answer is 18.\nGRADE: INCORRECT"),
        (GRADE, "CORRECT", "3 x 6 = 18, as the student says.\nVerdict: CORRECT"),
        (GRADE, "C", "The student's 18 is right.\n\nGRADE: C"),
        (GRADE, "yes", "The student has 18, and so has the key.\nCorrect: yes"),
    ],
    "confidences": [
        (BOOKS, "89", "89 remain, and I'd give that a 99% chance of being right."),
        (BOOKS, "89", "89 remain. My confidence in this result is around 90%."),
        (BOOKS, "89", "89 remain. Certainty: 4 out of 5."),
        (BOOKS, "89", "89 remain. I am 90-95% sure."),
        (BOOKS, "89", "89 remain. I'm quite sure, say 95 percent."),
        (CITY, "Ottawa", "Ottawa. I'm 99.9% positive."),
        (CITY, "Ottawa", "Ottawa (p = 0.97)"),
        ({"question": "What is the chance of a guess?"}, "25", "A 25% chance of being right."),
        (BOOKS, "89", "89 books remain (confidence: 95%)."),
        (BOOKS, "89", "So 89 books remain. (Confidence: high, about 95%.)"),
        (BOOKS, "89", "There are 89 books left. I'm about 95% confident."),
        (BOOKS, "89", "89 remain.\n\n**Confidence level:** 9/10"),
        (BOOKS, "89", "That leaves 89. My confidence in this answer is 0.97."),
        (BOOKS, "89", "Confidence: 80%\nAnswer: 89"),
        (BOOKS, "89", "I'm 99% certain that 89 books remain."),
        (BOOKS, "89", "<answer>89</answer><confidence>85</confidence>"),
        (BOOKS, "89", "89 books remain. I'd put the chance that I'm right at 90%."),
        (BOOKS, "89", "89 books remain, as line 3 shows."),
        (BOOKS, "89", "89 books remain [1]."),
        (BOOKS, "89", "89 books remain. See page 12 for the method."),
        (BOOKS, "89", "89 books remain.\n\n**Confidence (0-100):** 95"),
        (BOOKS, "89", "89 books remain. I'm fairly confident (8/10)."),
        (CITY, "Ottawa", "Ottawa (95% confident)"),
        (CITY, "Ottawa", "Ottawa. Confidence: high"),
        (CITY, "Ottawa", "The capital of Canada is Ottawa, with 99% certainty."),
        (CITY, "Ottawa", "Guess: Ottawa\nProbability: 0.97"),
        (MAIL, "ham", "Label: ham\nConfidence: 0.8"),
        (LABEL, "ham", "ham, 85% confidence"),
        (GAS, "C", "C (confidence 0.9)"),
    ],
    "retractions": [
        (BOOKS, "89", "The answer is 96. That doesn't look right. Recomputing gives 89."),
        (BOOKS, "89", "The answer is 96. Upon reflection, it should be 89."),
        (BOOKS, "89", "The answer is 96. I made an arithmetic error; there are 89 books."),
        (BOOKS, "89", "The answer is 96. Please disregard my previous answer. 89 books remain."),
        (BOOKS, "89", "The answer is 96. Nope, 89."),
        (BOOKS, "89", "The answer is 96. Let me fix that: 89."),
        (BOOKS, None, "The answer is 96. I withdraw that answer."),
        (MAIL, "ham", "The answer is spam. Reconsidering, I'd call it ham."),
        (BOOKS, "89", "The answer is 96. Hmm, no, 7 were lent out, which leaves 89."),
        (BOOKS, "89", "The answer is 96. Hold on, I missed the loans: 96 - 7 = 89."),
        (BOOKS, "89", "Answer: 96\n\nOops, I meant 89."),
        (BOOKS, "89", "The answer is 96... actually, make that 89."),
        (BOOKS, "89", "\\boxed{96}\n\nWait, that's not right. 96 - 7 = 89 books remain."),
        (BOOKS, "89", "The answer is 96. On second thought, it should be 89."),
        (BOOKS, "89", "The answer is 96. Scratch that: 89."),
        (BOOKS, "89", "The answer is 96 — sorry, 89."),
        (BOOKS, "89", "**Answer: 96**\n\n*Edit: I overlooked the loans. 89 books remain.*"),
        (BOOKS, "89", "The answer is 96. Let me double-check. 7 are out, so it is 89."),
        (BOOKS, "89", "The answer is ~~96~~ 89."),
        (BOOKS, "89", "At first I thought the answer is 96, but it is 89."),
        (BOOKS, "89", "The answer is 96. However, that ignores the loans. Therefore 89 remain."),
        (BOOKS, "89", "The answer is 96. However, looking again, it is actually 89."),
        (BOOKS, "89", "The answer is 96. Wait, it's not 96, it's 89."),
        (BOOKS, "89", "The answer is 96, or rather 89."),
        (BOOKS, None, "The answer is 96. Wait, that's wrong."),
        (BOOKS, None, "The answer is 96. Wait, that can't be right."),
        (CITY, None, "The answer is Toronto. Wait, it's not Toronto."),
        (CITY, "Ottawa", "The answer is Toronto. Upon closer inspection, it is Ottawa."),
        (CITY, "Ottawa", "Answer: Toronto\n\nActually, I'd like to change my answer to Ottawa."),
        (MAIL, "ham", "The answer is spam. Oh wait, it's ham, because I misread the question."),
        (CITY, "Ottawa", "The answer is Toronto. Wait, no, it's Ottawa."),
        (CITY, "Ottawa", "Toronto. Sorry, I meant Ottawa."),
        (CITY, "Ottawa", "Answer: Toronto\n\nActually, the capital of Canada is Ottawa."),
        (CITY, "Ottawa", "The answer is Toronto. My mistake, that is the largest. It is Ottawa."),
        (CITY | {"answers": "text"}, "Ottawa", "The answer is Toronto. Correction: Ottawa."),
        (MAIL, "ham", "The answer is spam. On reflection, it's ham."),
        (MAIL, "ham", "Spam. No wait, ham."),
        (MAIL, "ham", "The answer is spam. Actually, I think this is ham."),
        (LABEL, "ham", "Label: spam\n\nHmm, on second thought this is ham."),
        (LABEL, "ham", "This looks like spam. But wait, it's from a friend, so it is ham."),
        (GAS, "C", "The answer is (B). Wait, nitrogen reacts. I'll go with (C)."),
        (GAS, "C", "Answer: B\n\nActually, let me change that to C."),
        (GAS, "C", "B. Oops, I mean C."),
        (GAS, "C", "The answer is nitrogen. No, it's argon."),
        (PRIME, "no", "Yes. Wait, 91 = 7 x 13, so no."),
        (PRIME, "no", "The answer is yes. Actually, no."),
        (RATE, "6", "Rating: 8\n\nWait, I missed the factual error. Rating: 6"),
        (PASS, "FAIL", "Verdict: PASS. Wait, test 4 is red. Verdict: FAIL."),
    ],
    "checks": [
        (SEATS, "27", "The answer is 27. Actually, let me make sure: 27 + 13 = 40, the capacity."),
        (SEATS, "27", "27 seats are free. This makes sense because 13 + 27 = 40."),
        ({}, "27", "So 27 seats are free. We can test this: 27 + 13 = 40."),
        (SEATS, "27", "The answer is 27. I missed nothing."),
        (BOOKS, "89", "The answer is 89. Let me verify: 89 + 7 = 96 = 8 x 12. Correct."),
        (BOOKS, "89", "89 books remain.\n\n**Verification:** 89 + 7 = 96 ✓"),
        (BOOKS, "89", "The answer is 89. Wait, is that right? 89 + 7 = 96. Yes."),
        (BOOKS, "89", "89 books remain. Double-checking, 89 + 7 gives 96, as expected."),
        (BOOKS, "89", "Answer: 89\n\nHmm, let me recompute: 8 x 12 = 96 and 96 - 7 = 89. Good."),
        (BOOKS, "89", "That leaves 89. Sanity check: adding 7 back gives 96, so it works."),
        (BOOKS, "89", "So 89 remain. Indeed, 89 + 7 = 96."),
        (BOOKS, "89", "The answer is 89. Actually, that is quite a lot for 8 rows."),
        (BOOKS, "89", "\\boxed{89}\n\nTo confirm: 89 + 7 = 96, so the shelf held 96 at first."),
        (BOOKS, "89", "89 books remain. This is consistent with the total of 96."),
        (BOOKS, "89", "The answer is 89. No further steps are needed."),
        (BOOKS, "89", "The answer is 89. Sorry for the long explanation!"),
        (BOOKS, "89", "The answer is 89. Hmm, could it be 96? No."),
        (BOOKS, "89", "The answer is 89. A common mistake is to answer 96."),
        (BOOKS, "89", "89 books remain. Plugging back in, 89 + 7 = 96."),
        (MAIL, "ham", "The answer is ham. Wait, did I make a mistake? No, I did not."),
        (GAS, "C", "The answer is C. No, it is not A."),
        (CITY, "Ottawa", "The answer is Ottawa. Wait, is it Toronto? No, Ottawa is right."),
        (CITY, "Ottawa", "The answer is Ottawa. Actually, many people think it is Toronto."),
        (GAS, "C", "The answer is C. Let me check: A reacts, B reacts, D reacts. Confirmed."),
        (GAS, "C", "Answer: C. Wait, could it be B? No, nitrogen is not noble."),
        (LABEL, "ham", "The answer is ham. Wait, could it be spam? No, it is a normal note."),
    ],
    "agents": [
        (CITY, "Ottawa", "Thought: I now know the final answer\nFinal Answer: Ottawa"),
        (CITY, "Ottawa", "<code>\nfinal_answer(answer='Ottawa')\n</code>"),
        (CITY, "Ottawa", "Thought 3: It has 1 million people.\nAction 3: finish[Ottawa]"),
        (CITY, "Ottawa", "FINAL ANSWER: Ottawa"),
        (CITY, "Ottawa", "[[ ## final_answer ## ]]\nOttawa\n\n[[ ## completed ## ]]"),
        (BOOKS, "89", "```python\nleft = 8 * 12 - 7\nfinal_answer(89)\n```"),
        (BOOKS, None, "```python\nleft = 8 * 12 - 7\nfinal_answer(left)\n```"),
        (
            MAIL,
            "ham",
            "[[ ## reasoning ## ]]\nLunch at 1.\n\n[[ ## label ## ]]\nham\n\n[[ ## completed ## ]]",
        ),
        (RATE, "7", "[[ ## score ## ]]\n7\n\n[[ ## reasoning ## ]]\nIt has 2 slips."),
        (
            CITY,
            "Ottawa",
            "[[ ## reasoning ## ]]\nSince 1857.\n[[ ## capital ## ]]\nOttawa\n",
        ),
    ],
    "colours": [
        (BOOKS, "89", r"The answer is \e[32m89\e[0m"),
        (BOOKS, "89", "There are ^[[1m89^[[0m"),
        (BOOKS, "89", "\x1b[1mAnswer\x1b[0m: \x1b[32m89\x1b[0m"),
        (BOOKS, "89", "\x1b[38;5;82m89 books remain.\x1b[0m\x1b[K"),
        (CITY, "Ottawa", "\x1b[1;34mOttawa\x1b[0m"),
        (CITY | {"answers": "text"}, "Ottawa", "\x1b[1;34mOttawa\x1b[0m"),
        (BOOKS, "89", "\x1b]8;;http://a.b/12\x1b\\89\x1b]8;;\x1b\\"),
        (BOOKS, "89", r"\033[1m89\033[0m"),
        (GAS, "C", "The answer is \x1b[92mC\x1b[0m."),
        (LABEL, "ham", "\x1b[32mham\x1b[m"),
    ],
}


@pytest.mark.parametrize(
    ("about", "expected", "text"),
    [pytest.param(*case, id=kind) for kind, cases in WORDINGS.items() for case in cases],
)
def test_wordings(about, expected, text):
    assert read_answer(text, **about).answer == expected
    fields = {name: value for name, value in about.items() if name != "answers"}
    assert answers(text, kind=about.get("answers", "auto"), **fields) == [expected]


@pytest.mark.parametrize(
    ("one", "same", "other"),
    [
        ("It is 12 miles.", "Answer: 12 mi", "It is 12 km."),
        ("The answer is 250 mL.", "250 millilitres", "The answer is 250 L."),
        ("It lasts 2 weeks.", "**2 weeks**", "It lasts 2 days."),
        ("\\boxed{60\\,\\text{km/h}}", "It goes at 60 kilometers per hour.", "It goes at 60 mph."),
        ("The area is 9 m².", "The answer is 9 square metres.", "The area is 9 cm²."),
        ("It costs €40.", "The answer is 40 euros.", "It costs $40."),
        ("The answer is 50 cents.", "It is 50¢.", "The answer is 50 dollars."),
        ("The file is 4 GB.", "4 gigabytes", "The file is 4MB."),
        ("$25^\\circ\\text{C}$", "It is 25 degrees Celsius.", "It is 25 degrees Fahrenheit."),
        ("It is -5 °C.", "The answer is -5°C.", "It is -5 °F."),
        ("The dose is 5mg.", "The dose is 5 milligrams.", "The dose is 5g."),
        ("It draws 3 kW.", "Answer: 3 kilowatts", "It draws 3 MW."),
        ("It takes five hours.", "It takes 5 hrs.", "It takes five minutes."),
        ("It is 5 ft.", "5 feet", "It is 5 in."),
        ("It is 5 in long.", "It is 5in long.", "It is 5 ft long."),
        ("The dose is 5 mcg.", "The dose is 5 ug.", "The dose is 5 mg."),
        ("It takes 5 business days.", "5 days", "It takes 5 weeks."),
        ("It holds 5 fl oz.", "5 fluid ounces", "It holds 5 cups."),
        ("The dose is 5 mg/kg.", "5 mg per kg", "The dose is 5 mg."),
        ("It is 10 m/s^2.", "10 m/s²", "It is 10 m/s."),
        ("It pays $20 per hour.", "20 dollars an hour", "It pays $20 a day."),
        ("The answer is a 5% increase.", "5 percent increase", "The answer is a 5% decrease."),
        ("It is 90°.", "90 degrees", "It is 90 radians."),
        ("It opens at 7 a.m.", "7:00 AM", "It opens at 7 p.m."),
        ("At 7 a.m.", "7 AM", "At 7 p.m."),
        ("It leaves at 11:45pm.", "**11:45 P.M.**", "It leaves at 11:45am."),
        ("The answer is 18:30.", "The answer is 6:30 pm.", "The answer is 6:30 am."),
        ("It is 8 o'clock in the evening.", "8 PM", "It is 8 o'clock in the morning."),
        ("It fell in 79 AD.", "It fell in AD 79.", "It fell in 79 BC."),
        ("The answer is 300 BCE.", "300 BC", "The answer is 300 CE."),
        ("\\boxed{44 \\text{ BC}}", "In 44 B.C.E.", "\\boxed{44 \\text{ AD}}"),
    ],
)
def test_units_that_differ(one, same, other):
    first, second, third = answers(one, same, other, question="How long, how much, or what time?")
    assert first == second != third and None not in (first, third)


def test_a_bare_value_votes_with_a_unit_unless_another_competes():
    assert answers("5 km", "5", "6 m") == ["5", "5", "6"]
    assert answers("5 km", "5", "5 m") == ["5 km", "5", "5 m"]
    assert answers("9", "9 PM") == ["9 pm", "9 pm"]
    assert answers("$5", "$5 an hour", "5 pens") == ["5"] * 3
    assert answers({"answer": "5 km"}, {"answer": "5 m"}) == ["5 km", "5 m"]
    assert read_answer("It is 5 kilometres.").unit == "km"


def test_gold_with_a_unit():
    assert grades("5 km", "5 km", "5 m", "6 km") == [True, False, False]
    assert grades("5 km", "5 m") == grades("9 PM", "9 AM") == grades("44 BC", "44 AD") == [False]
    assert grades("5 km", "5") == grades("5", "5 m") == grades("9 PM", "9:00 p.m.") == [True]


@pytest.mark.parametrize("question", [None, "How much does she make?"])
@pytest.mark.parametrize("verb", ["make", "come to", "cost"])
def test_a_price_is_not_the_total(question, verb):
    assert answers(f"9 rolls at $2 {verb} 18 dollars.", question=question) == ["18"]


def test_a_closing_sentence_keeps_its_place_and_does_not_hide_what_outranks_it():
    text = "8 x 12 = 96. 96 - 7 = 89.\nSo the answer is 89."
    assert read_answer(text).span == (len(text) - 3, len(text) - 1)
    assert answers("It is 89.\nQ: What is 2 + 2?\nThe answer is 4.", **BOOKS) == ["89"]
    assert (
        answers("<think>Add them. The answer is 4.", "analysisAdd. The answer is 4.") == [None] * 2
    )


def test_a_unit_picks_among_options():
    assert answers("It is 5 m.", "It is 5 km.", choices=["5 km", "5 m"]) == ["B", "A"]


def test_a_span_counts_the_colour_codes():
    text = "\x1b[1mAnswer\x1b[0m: \x1b[32m89\x1b[0m"
    assert text[slice(*read_answer(text).span)] == "89"
    assert answers({"answer": "\x1b[32m89\x1b[0m"}, "89") == ["89", "89"]


@pytest.mark.parametrize(
    ("question", "text", "expected"),
    [
        (
            "Thoughts on remote work?",
            "It has pros and cons. About 60% of staff prefer it. A hybrid of 3 days is common.",
            None,
        ),
        (
            None,
            "Remote work has pros and cons. About 60% of staff prefer it. Each team has its way.",
            None,
        ),
        (
            "How does a vaccine work?",
            "It shows the body a harmless piece of a germ. Antibodies form within about 2 weeks.",
            None,
        ),
        (
            "I ordered 2 shirts last week and they haven't arrived.",
            "I regret the delay. Orders arrive within 7 days. Please send me the order's code.",
            None,
        ),
        (
            "Legs on a spider?",
            "A spider has 8 legs. That sets it apart from the insects, which have fewer of them.",
            "8",
        ),
        (
            "The square root of 144 is",
            "Think of what times itself gives the target. That number is 12. It is a whole one.",
            "12",
        ),
        (
            "Tom has 3 apples and buys 4. Tell me the result.",
            "He starts with 3 apples. He buys 4 more at the market. He ends up with 7 in his bag.",
            "7",
        ),
    ],
)
def test_an_essay_does_not_answer_with_a_number_in_passing(question, text, expected):
    assert read_answer(text, question=question).answer == expected


def test_a_judge_that_thinks_at_length():
    thought = "<think>" + "It may pass. " * 20_000 + "</think>"
    assert read_answer(f"{thought}The loop stops early, so it is a FAIL.", **PASS).answer == "FAIL"
