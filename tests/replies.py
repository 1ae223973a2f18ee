"""What the public API makes of a question's replies, for the tests of reading answers."""

from answer_calib import Question, calibrate, score


def answers(*paths, kind="auto", **fields):
    """The answer that each path votes for, or None."""
    return list(calibrate(Question(paths=paths, **fields), answers=kind).ballot.answers)


def grades(gold, *paths, kind="auto", **fields):
    """Whether each path is right, or None where there is no gold."""
    pool = [Question(gold=gold, paths=paths, **fields)]
    accuracy = score(pool, metrics="accuracy", answers=kind)["accuracy"]
    return [{0: False, 1: True}.get(value) for value in accuracy]


def same_answer(a, b):
    """Whether two bare answers vote together."""
    first, second = answers({"answer": a}, {"answer": b})
    return first is not None and first == second
