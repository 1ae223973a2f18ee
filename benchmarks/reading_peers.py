"""The reader beside Math-Verify, the last number and each benchmark's own reading.

    python benchmarks/reading_peers.py POOLS [--math-verify-tests FOLDER]

POOLS holds the four pools that have path text. FOLDER is `tests/` in Math-Verify's source
distribution. A path is right if its reader's own equality finds it equal to gold, and wrong if it
gives any other answer. Speeds are for reading alone, in this process's CPU time. Math-Verify has
2 seconds for each step.
"""

import argparse
import ast
import gzip
import json
import logging
import re
import string
import time
from contextlib import suppress
from pathlib import Path

import math_verify
import pandas as pd

from answer_calib.core.answers.standard import StandardProtocol
from answer_calib.core.ballot import grade
from answer_calib.core.errors import InputError
from answer_calib.core.records import Question


def as_number(text):
    with suppress(ValueError):
        return float(re.sub(r"[$,]", "", text))


def last_number(path, q):
    numbers = re.findall(r"-?\d[\d,]*(?:\.\d+)?", path.text)
    return as_number(numbers[-1]) if numbers else None


def is_gold_number(number, q):
    return number is not None and number == as_number(q.choices[q.gold] if q.choices else q.gold)


def parsed(text, q):
    if q.choices:
        text = re.sub(r"\(([A-J])\)", r"\1", text)  # or it would not find "(B)"
        targets = [math_verify.StringExtractionConfig(tuple(q.choices))]
    else:
        targets = [math_verify.LatexExtractionConfig(), math_verify.ExprExtractionConfig()]
    return math_verify.parse(text, targets, parsing_timeout=2)


def verified(answer, q):
    gold = parsed(q.gold if q.choices else f"${q.gold}$", q)
    return math_verify.verify(gold, answer, timeout_seconds=2)


def json_answer(path, q):
    """ZeroEval reads the JSON field, and picks it out with a pattern if the JSON is broken."""
    with suppress(ValueError, KeyError):
        reply = json.JSONDecoder(strict=False).raw_decode(path.text, path.text.index("{"))[0]
        return str(reply["answer"])
    found = re.findall(r'"answer":\s*(?:"([^"]*)"|([-\d.]+))', path.text)
    return "".join(found[-1]) if found else None


def is_same_field(answer, q):
    answer, gold = (answer or "").strip("'\"$"), q.gold.strip("'\"")
    return answer == gold or is_gold_number(as_number(answer), q)


def normalised(text):
    """TriviaQA's exact match drops case, punctuation and articles."""
    text = text.lower().translate(dict.fromkeys(map(ord, string.punctuation + "‘’´"), " "))
    return [word for word in text.split() if word not in ("a", "an", "the")]


OWN_READING = {
    "math_eight_models": (json_answer, is_same_field),
    "code_outputs_four_models": (json_answer, is_same_field),
    "mmlu_pro_three_models": (lambda path, q: path.read_by_benchmark, lambda a, q: a == q.gold),
    "triviaqa": (lambda path, q: normalised(path.text), lambda a, q: a == normalised(q.gold)),
}


def ours(questions):
    start = time.process_time()
    answered = sum(len(StandardProtocol().read(q).voters) for q in questions)
    seconds = time.process_time() - start
    return sum(sum(grade(q, StandardProtocol()).correct) for q in questions), answered, seconds


def peer(questions, read, is_right):
    start = time.process_time()
    answers = [(read(path, q), q) for q in questions for path in q.paths]
    seconds = time.process_time() - start
    answered = sum(answer not in (None, "", []) for answer, _ in answers)
    return sum(bool(is_right(answer, q)) for answer, q in answers), answered, seconds


def rows(pools):
    for name, own in OWN_READING.items():
        with gzip.open(pools / f"{name}.jsonl.gz") as lines:
            questions = [Question(**json.loads(line)) for line in lines]
        paths = sum(len(q.paths) for q in questions)
        results = {
            "answer_calib": ours(questions),
            "Math-Verify": peer(questions, lambda path, q: parsed(path.text, q), verified),
            "last number": peer(questions, last_number, is_gold_number),
            "the benchmark's own": peer(questions, *own),
        }
        for reader, (right, answered, seconds) in results.items():
            is_recorded = name.startswith("mmlu") and "own" in reader
            speed = None if is_recorded else round(paths / seconds)
            yield name, reader, paths, right, answered - right, round(100 * right / paths, 2), speed


def cases_in(folder):
    """Every (gold, prediction, verdict) that the tests list as a literal."""
    for file in sorted(folder.glob("test_*.py")):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            is_table = isinstance(node, ast.Call) and ast.unparse(node.func).endswith("parametrize")
            if is_table and re.match(r"'gold, ?pred,", ast.unparse(node.args[0])):
                for case in node.args[1].elts:
                    with suppress(ValueError):
                        yield ast.literal_eval(case)[:3]


def agrees(gold, prediction, verdict):
    with suppress(InputError):
        graded = grade(Question(gold=gold, paths=[prediction]), StandardProtocol())
        return graded.correct[0] == bool(verdict)
    return not verdict


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pools", type=Path)
    parser.add_argument("--math-verify-tests", type=Path)
    args = parser.parse_args()
    logging.disable()
    columns = ["pool", "reader", "paths", "right", "wrong", "percent right", "paths a second"]
    table = pd.DataFrame(rows(args.pools), columns=columns).astype({columns[-1]: "Int64"})
    print(table.to_string(index=False))
    if args.math_verify_tests:
        cases = list(cases_in(args.math_verify_tests))
        print(f"\nMath-Verify's test cases: {sum(agrees(*case) for case in cases)} of {len(cases)}")
