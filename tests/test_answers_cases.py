"""Whole pools under `auto`: reported cases, and more of each kind. All are model-labelled."""

import json
import logging
from pathlib import Path

import pytest
from replies import answers, grades

from answer_calib import InputError, Question, calibrate, calibrate_file, read_answer

CASES = [
    json.loads(line)
    for name in ("answers.jsonl", "more_answers.jsonl", "replies.jsonl")
    for line in (Path(__file__).parent / "data" / name).read_text(encoding="utf-8").splitlines()
]
PEARS = "A crate holds 6 rows of 14 pears. 9 are thrown out. How many pears are left?"
GAS = {
    "question": "Which gas is most plentiful in air?",
    "choices": {"A": "oxygen", "B": "nitrogen", "C": "argon", "D": "helium"},
}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.get("id") or case["kind"])
def test_reported_cases(case):
    decision = calibrate(Question(**case), answers=case.get("answers", "auto"))
    answer, votes = decision.answer, decision.ballot.answers
    if "same" in case:
        groups = [{votes[path] for path in group} for group in case["same"]]
        assert all(len(group) == 1 for group in groups)
        assert len(set().union(*groups) - {None}) == len(groups)
    elif "expect_not" in case:
        assert answer not in case["expect_not"]
    else:
        assert answer in (case["expect"] if isinstance(case["expect"], list) else [case["expect"]])


@pytest.mark.parametrize(
    "text",
    [
        "analysisThe answer is 84?assistantcommentaryno.assistantfinal**75**",
        "<|start|>assistant<|channel|>analysis<|message|>\\boxed{84}<|end|>"
        "<|start|>assistant<|channel|>final<|message|>75 are left.<|return|>",
        "◁think▷The answer is 84.◁/think▷75 pears are left.",
        "<acme:thinking>\\boxed{84}</acme:thinking>It leaves 75.",
        "Here is my thought process: the answer is 84.\nHere is my response: 75 pears remain.",
        "<|START_THINKING|>Answer: 84<|END_THINKING|><|START_RESPONSE|>75<|END_RESPONSE|>",
        "<answer>75</answer>\n<reasoning>6 x 14 = 84, less 9.</reasoning>",
        "<answer>After 9 are thrown out, 75 of the 84 pears remain.</answer>",
        "<answer>The answer is \\boxed{75}, from 84 - 9.</answer>",
        "<answer>84 - 9 = 75</answer>",
        "<answer>6 rows of 14 make 84. Removing 9 leaves 75 pears.</answer>",
        "<answer>75 pears</answer>",
        "[ANSWER]75[/ANSWER] from 84",
        "I must use <answer> tags. 84 - 9 = 75.",
        "<solution>\nEach row has 14 pears and there are 6 rows, which comes to a total of\n"
        "84 pears in the crate.\n</solution>\nThe answer is 75.",
        "[[ ## reasoning ## ]]\n84 less 9.\n\n[[ ## answer ## ]]\n75\n\n[[ ## completed ## ]]",
        '{"steps": [{"answer": 84}], "final_answer": "75 pears", "confidence": 0.9}',
        '{"reasoning": "The answer is 84? No.\nQuestion: what is left?", "Answer": 75}',
        "{'answer': '75', 'p': 0.5}",
        '{"result": 75, "confidence": 0.9}',
        '{"answer": "There are 75 pears left in the 6 rows."}',
        "```python\nanswer = 6 * 14\nprint(answer - 9)\n```\n```output\n75\n```\n75 are left.",
        "def left():\n    return 6 * 14 - 9\n\nThe answer is 75.",
        "There are \\boxed{84} in all, so \\boxed{75} are left.",
        "Step 1: \\boxed{84}\nStep 2: \\boxed{75}",
        "\\boxed{84}, or actually \\boxed{75}",
        "$$\\boxed{75}$$\n\n$$\\boxed{75}$$",
        "Six rows hold 84, leaving 75.",
        "The crate held 84, and so 75 remain.",
        "There are 75 pears left, which is 12 fewer than 87.",
        "There are 75 pears left, filling 5 rows.",
        "Take 9 from the 84, which comes to 75.",
        "We get 84 pears, minus 9, giving 75.",
        "There were 84 pears; now there are 75.",
        "That is 84 pears, of which 75 are left.",
        "Il reste 75 poires sur les 84.",
        "\\boxed{75}, not \\boxed{84}",
        "The answer is 75, but the answer is 84 if none are thrown out.",
        "<|channel>thought\nThe answer is 84<channel|>75 pears",
        "Answer: 84 pears were there, so 75 are left.",
        "So 75 are left.\n84 / 14 = 6 ✓",
        "Is it 75? 75 are left ✓\n70 are left ✗",
        "Es bleiben 84 - 9 Birnen. Die Antwort lautet 75.\n\nFrage: Was ist 2 + 2?\nAntwort: 4",
        "Schritt-für-Schritt-Antwort: Es gibt 6 Reihen zu je 14.\n84 - 9 = 75.",
        "La réponse finale est 75, soit 84 moins 9.",
        "Réponse : 75 poires sur 84",
        "La respuesta es 75 de las 84 peras.",
        "Ответ — 75. Было 84.",
        "Ответ: 75 груш из 84",
        "答えは７５個です。最初は84個でした。",
        "答：还剩75个。",
        "答案是七十五。",
        "คำตอบคือ ๗๕ จาก 84",
        "Jibu ni 75. Zilikuwa 84.\nSwali: 2 + 2?\nJibu ni 4.",
        "సమాధానం ౭౫.\nప్రశ్న: 2 + 2?\nసమాధానం 4.",
        "উত্তর হল ৭৫টি। আগে ছিল ৮৪।",
    ],
)
def test_more_ways_of_concluding(text):
    assert answers(text, question=PEARS) == ["75"]


@pytest.mark.parametrize(
    "text", ["analysisSo far 84, and then 75", "<mm:think>\\boxed{84}", "◁think▷The answer is 84."]
)
def test_a_thought_that_never_closes(text):
    assert read_answer(text, question=PEARS).reason == "cut off"


@pytest.mark.parametrize(
    ("question", "text", "expected"),
    [
        (None, "Die Antwort lautet 2,5.", "2.5"),
        (None, "Das kostet insgesamt 1.234,56 Euro.", "1234.56"),
        (None, "Die Antwort ist $\\boxed{2{,}5}$.", "2.5"),
        (None, "Die Antwort lautet 1,5 Millionen.", "1500000"),
        (None, "Die Antwort lautet 18,000.", "18000"),
        (None, "La respuesta es 70.000 dólares.", "70000"),
        (None, "Il gagne donc 57\u202f500,5 euros.", "57500.5"),
        (None, "Ответ: 276 000 долларов.", "276000"),
        (None, "答えは1万2000円です。", "12000"),
        (None, "答案是1.5亿。", "150000000"),
        ("Wie viel kostet das Haus?", "130.000", "130000"),
        ("Wie viel kostet das Haus?", "So the answer is 3.125.", "3.125"),
        (None, "It comes to 1.500 grams.", "1.5"),
        (None, "The answer is 5k.", "5000"),
        ("How much does he earn?", "He earns $60K a year.", "60000"),
        ("Give the area in terms of k.", "\\boxed{5k}", "5k"),
        ("What is the temperature?", "The answer is 300K.", "300"),
        ("How long is the rope?", "\\boxed{12m}", "12"),
        ("How long is the rope?", "So 36 / 3 = 12m.", "12"),
        (None, "So it is $ \\frac{\\pi}{2} $", "\\frac{\\pi}{2}"),
        (None, "Hence $ x^2 + 1$.", "x^2 + 1"),
        (None, "$\\sqrt3 $", "\\sqrt3"),
        (None, "It was $ 5 and is now $ 6.", "6"),
        (None, "Thus $x <= 2$.", "x \\le 2"),
        ("What is the date today?", "It is March 9, 2019.", "March 9, 2019"),
        ("When is it due?", "Adding 3 days gives 2019-03-09.", "2019-03-09"),
        ("When is it due?", "It is due on 9 March.", "9 March"),
        (
            "Today is 03/08/2019. What is the date tomorrow?",
            "One day after 03/08/2019 is 03/09/2019.",
            "03/09/2019",
        ),
        ("How many days is it?", "From 03/01/2019 to 03/09/2019 is 8 days.", "8"),
        ("When does she arrive?", "She arrives at 3:45 pm.", "3:45 pm"),
        ("Solve x^2 = 9.", "So x = 3 or x = -3.", "3, -3"),
        ("Solve x^2 = 9.", "The answer is 3 or -3.", "3 or -3"),
        ("Solve x^2 = 9.", "The roots are 3 and -3.", "3 and -3"),
        ("Find the vertex.", "So the vertex is (2, 5).", "(2, 5)"),
        (None, "So we have $\\sqrt2$ and $\\sqrt3$.", "\\sqrt2, \\sqrt3"),
        (None, "So the least value is 7 when $x = 2$.", "7"),
        (None, "The answer is Lima, which is large, and old.", "Lima"),
        (None, "The answer is not obvious. It is 7.", "7"),
        (None, "The answer is found by adding all of the parts to one another.\nIt is 7.", "7"),
        (None, "The answer is yes (7 has 2 divisors).", "yes"),
        (None, "The answer is:\n$$\n\\sqrt2\n$$\nIt took 3 steps.", "\\sqrt2"),
        (None, "The answer is 7. If it were doubled, the answer would be 14.", "7"),
        ("And the rest?", "Total 18", "18"),
        ("How many?", "3 x 6 = 18 ✓", "18"),
        (None, "1. Add 2 and 3 to get 5.\n2. Double it to get 10.", "10"),
        (None, "Reasoning: add them\nResult: 7", "7"),
        ("Tom has 3 and buys 4. Explain how many he has.", "He has 7 apples now in all.", "7"),
        ("Write the next prime after 7.", "The next prime after 7 is 11.", "11"),
        ("Which is larger, 9.9 or 9.11?", "9.9 is larger than 9.11.", "9.9"),
        ("How many?", "let x = 5;\nthen 2x = 10", "10"),
        ("How many?", "so -x -2 is 4\nthe answer is 6", "6"),
        ("How many?", "The answer is 18 pens in total, costing $6.", "18"),
        ("How much?", "Las Vegas costs $1,234.", "1234"),
        ("Solve 2x < 6.", "So x < 3.", "x < 3"),
        ("Find the equation of the line.", "It is $3x - y = -2$.", "3x - y = -2"),
        ("How much does she make?", "She sells 7 pies for $21.", "21"),
        ("How much does she make?", "She makes $21, spending 4 hours.", "21"),
        ("How far does he go?", "He goes 11 km, taking 2 hours.", "11"),
        ("Who ruled the Scots 1040-57?", "Macbeth", "Macbeth"),
        ("This man, who died in 2009, was a famous what?", "Bullfighter", "Bullfighter"),
        ("What is the capital of Peru?", "Lima, which has 10 million people.", "Lima"),
        (None, "\\boxed{2k}", "2k"),
        (None, "\\boxed{1/3} or \\boxed{0.3333333}", "0.3333333"),
        (None, "\\[\\boxed{2}\\]\n\\[\\boxed{3}\\]", "2, 3"),
        (None, "(a) \\boxed{3}\n(b) \\boxed{5}", "3, 5"),
        (None, "\\boxed{1} cup and \\boxed{2} spoons", "1, 2"),
        (None, "$a = \\boxed{1}$, $b = \\boxed{2}$", "a = 1, b = 2"),
        ("Sort: so if as but", "The answer is as but if so.", "as but if so"),
        ("Sort: no yes fig", "The answer is fig, no, yes.", "fig, no, yes"),
        (
            None,
            "The answer is ant bee cat dog eel fox gnu hen ibis.",
            "ant bee cat dog eel fox gnu hen ibis",
        ),
        ("Name the three primary colours.", "Answer: red, green and blue", "red, green and blue"),
        ("What is the capital of Peru?", "It is Lima, founded in 1535.", "Lima"),
        ("What is the capital of Peru?", "Lima is the capital. It has 43 districts.", "Lima"),
        ("What was the first mission to land?", "Apollo 11", "Apollo 11"),
        ("Which film won?", "12 Angry Men", "12 Angry Men"),
        ("What is the population of Peru?", "The population of Peru is 34 million.", "34000000"),
        ("At what temperature does water boil?", "Water boils at 100 degrees.", "100"),
        (None, "\\boxed{F = m a}\n**Answer:** (C)", "C"),
        ("Ist 7 eine Primzahl?", "Die Antwort ist ja.", "ja"),
    ],
)
def test_formats(question, text, expected):
    assert answers(text, question=question) == [expected]


@pytest.mark.parametrize(
    "text",
    [
        "I'd say B.",
        "Probably B",
        "Gotta be B!",
        "I'm leaning towards B here.",
        "B it is.",
        "Let's go with B.",
        "My pick: B",
        "Only B fits.",
        "The answer is (B), because it is commoner than oxygen, (A).",
        "I believe B is right, since A is only a fifth.",
        "I'm fairly sure it is B, not A.",
        "Definitely not A; B fits.",
        "A is too rare. So is C. That leaves B.",
        "It's not A, it's B.",
        "The answer is most likely B.",
        "A) oxygen ✗\nB) nitrogen ✓\nC) argon ✗\nD) helium ✗",
        "❌ A. oxygen\n✅ B. nitrogen\n❌ C. argon\n❌ D. helium",
        "- Oxygen: 21% ❌\n- Nitrogen: 78% ✅\n- Argon: 1% ❌",
        "A ✗, B ✓, C ✗, D ✗",
        "A ✓ common\nB ✓ commoner\nSo the best is B.",
        "因此应选B项。",
        "答案为（B）。",
        "正解はBです。",
        "La respuesta correcta es la B.",
        "Правильный ответ: B",
        "<answer>The most plentiful gas is nitrogen.</answer>",
        "<answer>Option A is rarer, so I choose B.</answer>",
    ],
)
def test_more_ways_of_choosing(text):
    assert answers(text, **GAS) == ["B"]


@pytest.mark.parametrize(
    "text",
    [
        "It could be A or B.",
        "It is not B.",
        "Fruit is rich in vitamin C.",
        "It boils at -196 C.",
        "A) oxygen ✓\nB) nitrogen ✓\nC) argon ✗",
        "A) oxygen ✗",
    ],
)
def test_no_option_is_chosen(text):
    assert answers(text, **GAS) == [None]


@pytest.mark.parametrize(
    ("question", "text"),
    [
        (None, "select name from people where age > 30"),
        (None, "UPDATE books SET price = 12 WHERE id = 7;"),
        (None, "Answer: SELECT * FROM t LIMIT 5;"),
        (None, "<answer>SELECT * FROM t LIMIT 5</answer>"),
        ("How many books are there from 1990?", "SELECT COUNT(*) FROM books WHERE year = 1990"),
        (None, "Here you go:\n```js\nconst f = x => x * 3;\n```\nIt multiplies x by 3."),
        (None, "def f(x):\n    answer = x + 3\n    return answer"),
        (None, "for (int i = 0; i < 10; i++) {\n  total += i;\n}"),
        (None, "head -n 5 notes.txt"),
        (None, "Step 1: Boil water.\nStep 2: Steep for 4 minutes."),
        (None, "label: spam\nscore: 0.9"),
        (None, "<label>spam</label>\n<score>0.9</score>"),
        ("Plan a trip of 3 days.", "See the old town first, and then take bus 12 to the coast."),
        ("Summarise the report.", "Sales rose in every region, and profit reached 5 million."),
        ("Write a function that triples x.", "f = lambda x: x * 3"),
        ("How do I brew tea?", "Pour on boiling water and wait for 4 minutes."),
    ],
)
def test_work_abstains_and_says_why(question, text, caplog):
    with caplog.at_level(logging.WARNING):
        decisions = list(calibrate_file([Question(question=question, paths=[text])] * 2))
    assert decisions[0].answer is None
    assert read_answer(text, question=question).reason == "not a short answer"
    assert caplog.text.count("no short answer") == 1


@pytest.mark.parametrize(
    "text",
    [
        "Spam (0.9)",
        "It looks like spam, with confidence 0.9.",
        "Spam\nConfidence: 0.9",
        "I am 90% sure that this is spam.",
        "Install version 3.11.9.",
        '[{"label": "spam", "p": 0.9}]',
        'Sure! Here it is: {"label": "spam", "p": 0.9}',
        '{"label": "spam", "p": 0.9',
    ],
)
def test_a_stray_number_is_no_answer(text):
    assert not (answers(text)[0] or "")[:1].isdigit()


@pytest.mark.parametrize(
    "text",
    [
        "So $18.00.",
        "Total: 18",
        "Total 18",
        "Thus 18",
        "About 18.",
        "It's 18.",
        "We get 18 in all.",
    ],
)
@pytest.mark.parametrize("question", [None, "Cost?", "Find the number of pens."])
def test_a_vague_question_may_still_have_a_number(question, text):
    assert answers(text, question=question) == ["18"]


def test_json_replies_vote_as_structures():
    replies = [
        '{"label": "ham", "p": 0.9}',
        '{"label": "spam", "p": 0.9}',
        '{"p":0.90,"label":"spam"}',
    ]
    first, second, third = answers(*replies)
    assert first != second == third
    assert grades('{"p": 0.9, "label": "spam"}', *replies) == [False, True, True]


@pytest.mark.parametrize("value", ['""', '"___"', "null", '" "'])
def test_a_blank_field_is_final(value):
    assert answers(f'{{"reasoning": "So far 6 x 14 = 84.", "answer": {value}}}') == [None]


def test_the_output_of_a_program_is_a_literal():
    question = "def f(s):\n    return s.split()\nWhat does f give?"
    paths = ['{"answer": ["a","B"]}', "{\"answer\": \"['a', 'B']\"}", "<answer>['a', 'b']</answer>"]
    assert grades("['a', 'B']", *paths, question=question) == [True, True, False]
    assert grades("''", '{"answer": "\'\'"}', '{"answer": "\' \'"}', question=question) == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x = 1, so the output is `[1,2]`.", "[1, 2]"),
        ("The answer is 'Hi.'.", "Hi."),
        ("[1,2]", "[1, 2]"),
        ("[ANSWER]\nassert f(1) == 'a B'\n[/ANSWER]", "a B"),
        ("\\boxed{\\texttt{a B}}", "a B"),
        ("It returns 5.", "5"),
    ],
)
def test_ways_of_giving_a_literal(text, expected):
    assert answers(text, question="def f(x): ...\nWhat does f(1) give?") == [expected]


@pytest.mark.parametrize("choices", [None, GAS["choices"]])
@pytest.mark.parametrize("gold", ["A,C", "A, C", "C and A"])
def test_sets_of_options_are_compared_whole(gold, choices):
    paths = ["Answer: A,B", "Answer: C, A", "Answer: A", {"answer": "A,C"}]
    assert grades(gold, *paths, choices=choices) == [False, True, False, True]
    paths = ["Answer: A", "Answer: A", "Answer: A,B"]
    assert grades(gold, *paths, choices=choices) == [False] * 3
    assert grades("A", *paths, choices=choices) == [True, True, False]


@pytest.mark.parametrize(
    ("question", "gold", "right", "wrong"),
    [
        (None, "1, 2, 3", "3, 1 \\text{ and } 2", "1, 2"),
        (None, "$1$ and $2$", "2,1", "2"),
        (None, "\\boxed{1} and \\boxed{-2}", "x = -2 \\text{ or } x = 1", "-2"),
        (None, "(2, 2), (6, 2)", "(6,2), (2,2)", "(2, 6), (2, 2)"),
        (None, "k = 45, n = 2", "n = 2, k = 45", "k = 2, n = 45"),
        ("Order them from least to greatest.", "1, 2, 3", "1,2,3", "3, 2, 1"),
        ("Rank the runners.", "B, A, C", "B,A,C", "A, B, C"),
        ("List all the gases.", "neon, argon", "Argon and neon", "argon"),
        ("Sort: fig kiwi", "fig, kiwi", "fig kiwi", "kiwi, fig"),
        (None, "(a) 2 (b) 3", "2, 3", "2"),
        (None, "\\pm 2", "2, -2", "2"),
        (None, "|AB| = 1", "1", "2"),
        (None, "V_1 : V_2 = 11:21", "11:21", "21:11"),
        (None, "\\frac{NO}{BO} = \\frac{1}{\\sqrt{6}}", "\\frac{\\sqrt6}{6}", "\\sqrt6"),
        ("Find x^2 + y^2.", "10", "x^2 + y^2 = 10", "x^2 - y^2 = 10"),
        (None, "x^2 + y^2 = 1", "y^2 = 1 - x^2", "1"),
        (None, "2x + 4y - 3 = 0", "y = -\\frac{1}{2}x + \\frac{3}{4}", "y = 2x"),
        (None, "y = 3x + 2", "3x - y + 2 = 0", "x = 3y + 2"),
        (None, "x = 3", "3", "y = 3"),
        ("How many are there?", "x = 3", "y = 3", "x = 4"),
        (None, "x \\lt 3", "3 > x", "x <= 3"),
        (None, "x \\geq 2", "x ≥ 2", "x \\gt 2"),
        (None, "-2 \\le x \\le 7", "x \\in [-2, 7]", "(-2, 7)"),
        (None, "10-12", "10 - 12", "3-5"),
        (None, "03/09/2019", "\\text{March 9, 2019}", "09/03/2019"),
        (None, "5000", "5k", "5"),
        (None, "✓ ✗ ✓", "✓, ✗, ✓", "✓, ✓, ✗"),
        ("Wie viel kostet es?", "2,5", "2.5", "25"),
    ],
)
def test_equal_to_gold(question, gold, right, wrong):
    paths = [f"\\boxed{{{right}}}", f"\\boxed{{{wrong}}}"]
    assert [grades(gold, path, question=question)[0] for path in paths] == [True, False]


def test_the_name_of_a_variable_does_not_split_a_vote():
    paths = ["\\boxed{x = 5}", "\\boxed{n = 5}", "\\boxed{5}"]
    assert answers(*paths, question="Find the smallest such integer.") == ["5"] * 3
    paths = ["\\boxed{3x + 2}", "\\boxed{y = 2 + 3x}", "\\boxed{y - 3x = 2}"]
    assert len(set(answers(*paths))) == 1


def test_gold_as_an_index(caplog):
    assert grades(1, "Answer: B", "Answer: A", **GAS) == [True, False]
    assert "counted from 0" in caplog.text
    assert grades(1, "Answer: B", "Answer: A", choices=["1", "2"]) == [False, True]
    with pytest.raises(InputError, match="none of the 'choices'"):
        grades(4, "Answer: D", **GAS)


def test_a_kind_can_be_forced():
    assert answers("The answer is 24.", choices=["12", "24"], kind="number") == ["24"]
    assert answers("Paris", "\\boxed{x + 1}", "So 5.", kind="number") == [None, None, "5"]
    assert answers("It has 3 divisors.", question="Is 9 prime?", kind="number") == ["3"]
    assert answers("\\boxed{x + 1}", "\\boxed{1 + x}", kind="math") == ["x + 1"] * 2
    assert answers("I think it's C.", "So 5.", kind="choice") == ["C", None]
