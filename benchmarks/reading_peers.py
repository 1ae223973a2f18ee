"""The reader beside Math-Verify, the last number and each benchmark's own reading.

    python benchmarks/reading_peers.py

It reads four reference pools, and downloads Math-Verify's source distribution for its tests. A path
is right if its reader's own equality finds it equal to gold, and wrong if it gives any other
answer. Speeds are for reading alone, in this process's CPU time. Math-Verify has 2 seconds for each
step.
"""

import ast
import gzip
import json
import logging
import re
import shutil
import string
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import math_verify
import pandas as pd
from results import save, shared

from answer_calib import read_answer
from answer_calib.answers.standard import StandardProtocol
from answer_calib.core.ballot import grade
from answer_calib.core.errors import InputError
from answer_calib.core.records import Question

OURS = "answer_calib"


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
    """For each path, None if it has no answer and else whether it is right; and the time taken."""
    start = time.process_time()
    answers = [answer for q in questions for answer in StandardProtocol().read(q).answers]
    seconds = time.process_time() - start
    right = [right for q in questions for right in grade(q, StandardProtocol()).correct]
    return [None if a is None else r for a, r in zip(answers, right, strict=True)], seconds


def peer(questions, read, is_right):
    start = time.process_time()
    answers = [(read(path, q), q) for q in questions for path in q.paths]
    seconds = time.process_time() - start
    return [None if a in (None, "", []) else bool(is_right(a, q)) for a, q in answers], seconds


def read_pools(pools):
    for name, own in OWN_READING.items():
        with gzip.open(pools / f"{name}.jsonl.gz") as lines:
            questions = [Question(**json.loads(line)) for line in lines]
        readers = {
            OURS: ours(questions),
            "Math-Verify": peer(questions, lambda path, q: parsed(path.text, q), verified),
            "last number": peer(questions, last_number, is_gold_number),
            "the benchmark's own": peer(questions, *own),
        }
        yield name, questions, readers


def scores(name, readers):
    for reader, (right, seconds) in readers.items():
        is_recorded = name.startswith("mmlu") and "own" in reader
        yield {
            "pool": name,
            "reader": reader,
            "paths": len(right),
            "right": right.count(True),
            "wrong": right.count(False),
            "no answer": right.count(None),
            "paths a second": "" if is_recorded else round(len(right) / seconds),
        }


def disagreements(name, questions, readers):
    """How the best other reader does on the paths, grouped by what this one made of them."""
    best = max(list(readers)[1:], key=lambda reader: readers[reader][0].count(True))
    paths = [(path, q) for q in questions for path in q.paths]
    groups = defaultdict(list)
    for (path, q), mine, theirs in zip(paths, readers[OURS][0], readers[best][0], strict=True):
        if mine is None:
            reason = read_answer(path.text, question=q.question, choices=q.choices).reason
            groups[f"abstains: {reason or 'not the kind of answer that most paths give'}"] += [
                theirs
            ]
        else:
            groups["is right" if mine else "reads another answer"] += [theirs]
    for found, theirs in sorted(groups.items()):
        yield {
            "pool": name,
            "best other reader": best,
            f"where {OURS}": found,
            "paths": len(theirs),
            "other right": theirs.count(True),
            "other wrong": theirs.count(False),
        }


def cases_in(folder):
    """Every (gold, prediction, verdict) that the tests list as a literal."""
    for file in sorted(folder.glob("test_*.py")):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            is_table = isinstance(node, ast.Call) and ast.unparse(node.func).endswith("parametrize")
            if is_table and re.match(r"'gold, ?pred,", ast.unparse(node.args[0])):
                for case in node.args[1].elts:
                    with suppress(ValueError):
                        yield ast.literal_eval(case)[:3]


def math_verify_cases():
    with TemporaryDirectory() as folder:
        wanted = ["--no-deps", "--no-binary", "math-verify", "math-verify==0.9.0"]
        subprocess.run([sys.executable, "-m", "pip", "download", *wanted], cwd=folder, check=True)
        shutil.unpack_archive(next(Path(folder).iterdir()), folder)
        return list(cases_in(next(Path(folder).glob("*/tests"))))


def agrees(gold, prediction, verdict):
    with suppress(InputError):
        graded = grade(Question(gold=gold, paths=[prediction]), StandardProtocol())
        return graded.correct[0] == bool(verdict)
    return not verdict


if __name__ == "__main__":
    logging.disable()
    found = list(read_pools(shared() / "pools"))
    parts = [
        "A path is right if the reader's own equality finds its answer equal to gold. "
        "Speeds are for reading alone, in CPU time.",
        pd.DataFrame(row for name, _, readers in found for row in scores(name, readers)),
        "## Where the readers differ",
        "Where a path is cut off, refuses or hedges, another reader may still take a value. "
        "On MMLU-Pro, with up to ten options, a blind guess is right about one time in ten.",
        pd.DataFrame(row for pool in found for row in disagreements(*pool)),
    ]
    cases = math_verify_cases()
    agreed = sum(agrees(*case) for case in cases)
    parts.append(f"It agrees with {agreed} of the {len(cases)} cases in Math-Verify's tests.")
    save("reading_peers", "The reader beside other readers", *parts)
