"""Stand-ins and small models for the tests of `score`."""

import os
from concurrent.futures import Executor, Future
from types import SimpleNamespace
from unittest import mock

import numpy as np

FAST = SimpleNamespace(
    embedding="sentence-transformers/all-MiniLM-L6-v2",
    nli="cross-encoder/nli-deberta-v3-xsmall",
    language="distilbert/distilgpt2",
)


class Worker(Executor):
    """Does each chunk at once, and notes its items. `output` stands in for the models."""

    def __init__(self, output=None, batch_tokens=None):
        self.output, self.batch_tokens, self.read = output, batch_tokens, {}

    def submit(self, forward, role, name, items):
        future = Future()
        try:
            if self.output:
                future.set_result(np.float32([[self.output(item)] for item in items]))
            else:
                future.set_result(forward(role, name, items, self.batch_tokens))
            self.read.setdefault(role, []).extend(items)
        except BaseException as error:
            future.set_exception(error)
        return future


def cache_in(folder):
    return mock.patch.dict(os.environ, ANSWER_CALIB_CACHE=str(folder))


def save_classifier(folder, chances):
    """A tiny classifier that always gives its labels these `chances`."""
    import torch
    import transformers

    sizes = {"hidden_size": 12, "num_hidden_layers": 1, "intermediate_size": 4}
    config = transformers.BertConfig(id2label=dict(enumerate(chances)), **sizes)
    network = transformers.BertForSequenceClassification(config)
    network.classifier.weight.data.zero_()
    network.classifier.bias.data = torch.tensor([*chances.values()]).log()
    network.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(FAST.embedding).save_pretrained(folder)
