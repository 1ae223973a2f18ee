"""Record the demo's pool: three SmolLM2 models each put 600 words into one of six classes.

    python benchmarks/record_demo.py        # about 5 minutes on one core

The models run in this process, in bfloat16. A reply is one word, sampled from the allowed ones
alone, as a server does under a grammar. The prices are stated, not billed: $0.10 a million tokens
for each billion parameters. The 360M model checks each distinct answer three times, by the paper's
true-or-false verification. The words and their classes are model-labelled. No reply is changed or
left out.
"""

import copy
import csv
from math import log
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from answer_calib import Reply, run, write_pool

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    "zebra": "animal",
    "pizza": "food",
    "hammer": "tool",
    "Paris": "place",
    "daisy": "plant",
    "shirt": "clothing",
}
LABELS = tuple(sorted(EXAMPLES.values()))
MODELS = {"small": ("135M", 0.0135, 5), "medium": ("360M", 0.036, 3), "large": ("1.7B", 0.17, 1)}
CHECKS, CHECKER = 3, "medium"


def chat(system, examples, question):
    turns = [("system", system)]
    for asked, reply in examples:
        turns += [("user", asked), ("assistant", reply)]
    return [{"role": role, "content": text} for role, text in [*turns, ("user", question)]]


def labelling(word):
    examples = [(f"What is {example}?", label) for example, label in EXAMPLES.items()]
    return chat(f"Label the word as one of: {', '.join(LABELS)}.", examples, f"What is {word}?")


def checking(word, label):
    claims = [("zebra", "animal"), ("pizza", "tool"), ("Paris", "plant"), ("shirt", "clothing")]
    question = "Is {} a kind of {}?".format
    examples = [(question(w, c), "yes" if EXAMPLES[w] == c else "no") for w, c in claims]
    return chat("Reply yes or no.", examples, question(word, label))


@torch.inference_mode()
def read_all(name, chats, allowed):
    """By each chat's last turn: the chance of each of the `allowed` replies, and its tokens."""
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype="bfloat16").eval()
    firsts = [tokenizer.encode(word)[0] for word in allowed]
    opening = tokenizer.apply_chat_template(chats[0][:-1])["input_ids"]  # the same in all
    opened, by_length, found = model(torch.tensor([opening])).past_key_values, {}, {}
    for messages in chats:
        ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        by_length.setdefault(len(ids), []).append((messages[-1]["content"], ids[len(opening) :]))
    for length, alike in by_length.items():
        for start in range(0, len(alike), 32):
            asked, rests = zip(*alike[start : start + 32], strict=True)
            state = copy.deepcopy(opened)
            state.batch_repeat_interleave(len(rests))
            logits = model(torch.tensor(rests), past_key_values=state, logits_to_keep=1).logits
            chances = logits[:, -1, firsts].double().softmax(1).tolist()
            found |= {text: (each, length) for text, each in zip(asked, chances, strict=True)}
    return found


class OneWord:
    """A model that has read every chat in advance, in batches, and so only has to sample."""

    def __init__(self, size, chats, allowed):
        self.name, self.allowed = f"HuggingFaceTB/SmolLM2-{size}-Instruct", allowed
        self.read = read_all(self.name, chats, allowed)

    def reply(self, asked, temperature, sample):
        chances, prompt_tokens = self.read[asked]
        weights = [chance ** (1 / max(temperature, 0.01)) for chance in chances]
        [at] = Random(f"{self.name} {asked} {sample}").choices(range(len(chances)), weights)
        signals = {"logprob": round(log(chances[at]), 4)}
        return Reply(self.allowed[at], tokens=1, prompt_tokens=prompt_tokens, signals=signals)

    def generate(self, request):
        return self.reply(request.turns[-1], request.temperature, request.sample)


def checked(question, checker, price):
    verdicts = {}
    for label in {path.text for path in question.paths}:
        asked = checking(question.id, label)[-1]["content"]
        replies = [checker.reply(asked, 0.7, sample) for sample in range(CHECKS)]
        verdicts[label] = {
            "verified": sum(reply.text == "yes" for reply in replies),
            "checks": CHECKS,
            "check_tokens": CHECKS,
            "check_cost": sum(r.prompt_tokens + r.tokens for r in replies) * price / 1e6,
        }
    paths = tuple(path.model_copy(update=verdicts[path.text]) for path in question.paths)
    facts = question.provenance | {"verifier": checker.name}
    return question.model_copy(update={"paths": paths, "provenance": facts, "cut_short_by": None})


def main():
    with open(ROOT / "nbs" / "guides" / "words.csv", encoding="utf-8") as file:
        questions = [
            {"id": row["word"], "messages": labelling(row["word"]), "gold": row["label"]}
            for row in csv.DictReader(file)
        ]
    models = {}
    for name, (size, price, paths) in MODELS.items():
        model = OneWord(size, [question["messages"] for question in questions], LABELS)
        models[name] = {"model": model, "price": {"input": price, "output": price}, "paths": paths}
        models[name]["logprobs"] = True
    models["large"]["temperature"] = 0
    with TemporaryDirectory() as folder:
        out = Path(folder, "pool.jsonl")
        made = run(questions, models=models, answers="label", concurrency=1, out=out)
    size, price, _ = MODELS[CHECKER]
    claims = sorted({(q.id, path.text) for q in made.questions for path in q.paths})
    checker = OneWord(size, [checking(*claim) for claim in claims], ("yes", "no"))
    pool = [checked(question, checker, price) for question in made.questions]
    write_pool(pool, ROOT / "answer_calib" / "data" / "priced.jsonl.gz")


if __name__ == "__main__":
    main()
