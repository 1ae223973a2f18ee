"""No two labels of any figure touch, and none is cut off, on the demo and on awkward pools."""

import random
import warnings
from itertools import combinations

import pytest
from conftest import measured
from matplotlib.figure import Figure
from matplotlib.text import Text

from answer_calib import compare
from answer_calib.analysis.side_by_side import side_by_side
from answer_calib.commands.pools import open_pools
from answer_calib.report.page import Page

LONG = "meta-llama/Llama-3.3-70B-Instruct-Turbo, with the prompt of $5 and $6, version"


def drawn_texts(figure):
    """Each text that is really drawn, with its box. Ticks out of view are not."""
    found, draw = {}, Text.draw

    def noting(text, renderer):
        if text.get_visible() and text.get_text().strip():
            found[id(text)] = (text.get_text(), text.get_window_extent(renderer))
        draw(text, renderer)

    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", noting)
        figure.draw_without_rendering()
    return [*found.values()]


def faults(figure):
    """Labels that touch or leave the figure, legends that hide a plot, and narrow plots."""
    texts, frame = drawn_texts(figure), figure.bbox.padded(1)
    found = [(a, b) for (a, one), (b, other) in combinations(texts, 2) if one.overlaps(other)]
    found += [text for text, box in texts if frame.count_contains(box.corners()) < 4]
    panels = [ax.get_window_extent().padded(-1) for ax in figure.axes]
    legends = [ax.get_legend().get_window_extent() for ax in figure.axes if ax.get_legend()]
    found += ["a legend hides a plot" for box in legends if box.count_overlaps(panels)]
    return found + ["a plot is too narrow" for box in panels if box.width < 2 * figure.dpi]


@pytest.fixture
def figures(monkeypatch):
    """The faults of each figure that is saved."""
    found = []

    def check(figure, *_, **__):
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)  # as when the layout has no room
            found.append(faults(figure))

    monkeypatch.setattr(Figure, "savefig", check)
    return found


def pool(questions=22, paths=6, signals=(), tokens=80, gold=True, **keys):
    rng = random.Random(0)

    def path(n):
        evidence = {"signals": {name: rng.random() for name in signals}, "tokens": tokens}
        return {"answer": rng.choice([n, n, n + 1, n + 2, None])} | evidence | keys

    return [
        {"id": n, "paths": [path(n) for _ in range(paths)]} | ({"gold": n} if gold else {})
        for n in range(questions)
    ]


OWN = {
    "methods": {f"{LONG}\n{n}": "first" for n in range(2)},
    "policies": {f"{LONG} {n}": f"lead:{n}" for n in (1, 2, 3)},
}
POOLS = {
    "many long signals": (pool(12, paths=4, signals=[f"_{LONG} {n}" for n in range(7)]), OWN),
    "long replies": (pool(3, paths=260, tokens=31_000), {}),
    "many priced models": (
        [
            {
                "gold": 1,
                "paths": [
                    {"answer": 1 + (m < n), "model": f"{LONG} {m}", "cost": 2**m / 1e4}
                    for m in range(11)
                ],
            }
            for n in range(12)
        ],
        {},
    ),
    "one path": ([{"gold": 1, "paths": ["1"]}], {}),
    "no gold": (pool(10, gold=False, verified=1, checks=3), {}),
}


def test_the_check_finds_labels_that_touch():
    figure = Figure(figsize=(4, 3))
    for place, text in [(0.5, "one"), (0.52, "two"), (0.2, "apart"), (0.97, "outside")]:
        figure.text(place, 0.5, text)
    assert faults(figure) == [("one", "two"), "outside"]


def test_no_labels_touch_in_the_demo(figures, demo_comparison):
    Page(demo_comparison, "out")
    assert len(figures) == 5 and not any(figures)


@pytest.mark.parametrize("name", POOLS)
def test_no_labels_touch_in_a_report(figures, tmp_path, name):
    records, own = POOLS[name]
    compare(records, tmp_path, **own)
    assert len(figures) >= 2 and not any(figures)


@pytest.mark.parametrize(("count", "gold"), [(2, False), (12, True)])
def test_no_labels_touch_among_pools(figures, count, gold):
    records = pool(4, paths=3, gold=gold)
    sources = {f"{LONG} {n} of many, and so on": records for n in range(count)}
    pools = open_pools(sources, None, "standard", None).pools
    Page(side_by_side(pools, dict.fromkeys(pools, measured(records)), {}, ""), "out")
    assert figures == [[]]
