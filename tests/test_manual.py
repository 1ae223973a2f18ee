"""The manual's links and lists lead to things that exist."""

import json
import pkgutil
import re
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[1]


def prose(page):
    """A page's Markdown, without its code."""
    text = page.read_text(encoding="utf-8")
    if page.suffix == ".ipynb":
        cells = json.loads(text)["cells"]
        text = "\n".join("".join(c["source"]) for c in cells if c["cell_type"] == "markdown")
    return re.sub(r"(?ms)^```.*?^```", "", text)


def links(text):
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", text))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_link_leads_to_a_file_and_a_heading_that_exist():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("reports/**/*.md"), *ROOT.glob("nbs/**/*.ipynb")]
    pages = [page for page in pages if ".ipynb_checkpoints" not in page.parts]
    found = [(page, link) for page in pages for link in links(prose(page))]
    assert found
    assert [(page.name, link) for page, link in found if not leads_somewhere(page, link)] == []


def test_no_saved_output_names_a_folder_of_the_machine_that_made_it():
    local = re.compile(r"site-packages/|/tmp/|/home/|/Users/")
    for notebook in ROOT.glob("nbs/**/[!.]*.ipynb"):
        for cell in json.loads(notebook.read_text(encoding="utf-8"))["cells"]:
            printed = "".join(
                line for out in cell.get("outputs", []) for line in out.get("text", [])
            )
            assert not local.search(printed), notebook


def test_the_sidebar_lists_the_course_in_the_quick_starts_order():
    site = yaml.safe_load((ROOT / "nbs" / "_quarto.yml").read_text(encoding="utf-8"))
    _, course, *_ = site["website"]["sidebar"]["contents"]
    section = prose(ROOT / "nbs" / "index.ipynb").split("## The course")[1].split("\n## ")[0]
    assert course["contents"] == links(section)


def test_the_map_of_the_paper_names_real_functions_and_reports():
    text = (ROOT / "nbs" / "guides" / "05_paper_map.ipynb").read_text(encoding="utf-8")
    functions, reports = re.findall(r"`(\w+\.\w+\.\w+)`", text), re.findall(r"`(\w+/[\w.]+)`", text)
    assert functions
    assert all(callable(pkgutil.resolve_name(f"answer_calib.{name}")) for name in functions)
    assert [name for name in reports if not (ROOT / "reports" / name).exists()] == []


def test_a_title_cell_holds_nothing_that_the_site_would_drop():
    for notebook in [
        ROOT / "nbs" / "index.ipynb",
        ROOT / "nbs" / "api.ipynb",
        *ROOT.glob("nbs/[0-9cg]*/*.ipynb"),
    ]:
        title = json.loads(notebook.read_text(encoding="utf-8"))["cells"][0]["source"]
        assert re.fullmatch(r"# .*\n\n> .*", "".join(title)), notebook
