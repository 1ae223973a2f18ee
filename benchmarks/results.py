"""Keep a benchmark's figures in reports/benchmarks/, with their command and machine."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "reports" / "benchmarks"
BASELINE = "0517a33"  # the release that timings are set beside


def shared():
    """The folder of reference data, which CONTRIBUTING.md describes."""
    return Path(os.environ.get("ANSWER_CALIB_SHARED") or sys.exit("set ANSWER_CALIB_SHARED"))


@contextmanager
def baseline():
    """A folder that holds the repository as it was at `BASELINE`."""
    with TemporaryDirectory() as folder:
        archive = Path(folder, "baseline.tar")
        git = ["git", "archive", "--output", archive, BASELINE]
        subprocess.run(git, cwd=ROOT, check=True)
        shutil.unpack_archive(archive, folder)
        yield Path(folder)


def commit():
    git = ["git", "rev-parse", "--short", "HEAD"]
    return subprocess.run(git, cwd=ROOT, capture_output=True, text=True).stdout.strip() or "unknown"


def machine():
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    system = f"{platform.system()} {platform.machine()}"
    return f"{system}, {cores} cores, Python {platform.python_version()}"


def save(name, title, *parts):
    """Print `parts` (data frames or Markdown), and write them to reports/benchmarks/NAME.md."""
    body = "\n\n".join(
        part.strip() if isinstance(part, str) else part.to_markdown(index=False) for part in parts
    )
    command = shlex.join(["python", f"benchmarks/{Path(sys.argv[0]).name}", *sys.argv[1:]])
    source = f"From `{command}`, at commit {commit()}, on {machine()}."
    FOLDER.mkdir(parents=True, exist_ok=True)
    (FOLDER / f"{name}.md").write_text(f"# {title}\n\n{source}\n\n{body}\n", encoding="utf-8")
    print(body)
