import gc
import html
import os
import re
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


# The suite holds millions of long-lived objects, which by default are traced again and again.
gc.set_threshold(20_000)


def pytest_collection_finish():
    gc.freeze()


def folder_from(variable, holds):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to a folder with {holds}")
    return Path(os.environ[variable]).resolve()


@pytest.fixture(scope="session")
def release_dir():
    return folder_from("ANSWER_CALIB_RELEASE", "a copy of the authors' release")


@pytest.fixture(scope="session")
def shared():
    return folder_from("ANSWER_CALIB_SHARED", "the reference data (paper/, logs/ and pools/)")


def measured(source, columns=None, **options):
    """The comparison that `compare` would show for `source`. `options` are `measure`'s."""
    from answer_calib.analysis.measuring import measure
    from answer_calib.commands.inputs import open_pool

    return measure(open_pool(source, "standard", None, columns=columns), **options)


@pytest.fixture
def undrawn(monkeypatch):
    """Figures are plotted, but not laid out or rendered, which is most of a small report's time."""
    monkeypatch.setattr("matplotlib.layout_engine.TightLayoutEngine.execute", lambda *_: None)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


@pytest.fixture
def report(tmp_path, undrawn):
    """Run `compare`, and give its tables by name, with the page's `html`, `text` and `commands`."""
    import pandas as pd

    from answer_calib import compare

    def make(source, **options):
        compare(source, out := tmp_path / f"report {len([*tmp_path.iterdir()])}", **options)
        page = (out / "report.html").read_text(encoding="utf-8")
        return SimpleNamespace(
            **{file.stem: pd.read_csv(file) for file in out.glob("*.csv")},
            out=out,
            html=page,
            text=" ".join(html.unescape(re.sub(r"<[^>]+>", "", page)).split()),
            commands=[*map(html.unescape, re.findall(r"(?s)<pre>(.*?)</pre>", page))],
        )

    return make


@pytest.fixture(scope="session")
def demo_comparison():
    """The demo's comparison, measured once. Do not change it."""
    from answer_calib import DEMO_POOL

    return measured(DEMO_POOL)


@pytest.fixture
def out(tmp_path):
    """Where a run is to write its pool."""
    return tmp_path / "pool.jsonl"


@pytest.fixture
def pauses(monkeypatch):
    """The seconds that the engine would have waited before its retries."""
    waited = []

    async def sleep(seconds):
        waited.append(seconds)

    monkeypatch.setattr("answer_calib.llm.engine.sleep", sleep)
    return waited


@dataclass
class Result:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run the command line in this process."""
    from answer_calib.cli.main import main

    def run(*args):
        capsys.readouterr()
        try:
            code = main([str(arg) for arg in args])
        except SystemExit as stop:
            code = stop.code
        return Result(code, *capsys.readouterr())

    return run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where all the data is provided, a skipped test is a fault."""
    report = yield
    if (
        report.skipped
        and not hasattr(report, "wasxfail")
        and os.environ.get("ANSWER_CALIB_NO_SKIPS")
    ):
        report.outcome = "failed"
    return report
