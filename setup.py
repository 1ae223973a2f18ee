"""Pass settings.ini to setuptools, and copy the report notebooks into the built package."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

settings = ConfigParser()
settings.read("settings.ini", encoding="utf-8")


def lines(value: str) -> list[str]:
    return value.strip().splitlines()


class BuildWithReports(build_py):
    """A copy made at build time, because a symbolic link would break Windows checkouts."""

    def run(self) -> None:
        super().run()
        target = Path(self.build_lib, "answer_calib", "notebooks")
        self.mkpath(str(target))
        for notebook in Path("nbs", "reports").glob("*.ipynb"):
            self.copy_file(str(notebook), str(target))


extras = {name: lines(value) for name, value in settings["extras"].items()}
extras["all"] = sorted({each for name in extras if name != "dev" for each in extras[name]})

setup(
    install_requires=lines(settings["package"]["requirements"]),
    extras_require=extras,
    entry_points={
        "console_scripts": lines(settings["package"]["console_scripts"]),
        "nbdev": ["answer_calib = answer_calib._modidx:d"],
    },
    cmdclass={"build_py": BuildWithReports},
)
