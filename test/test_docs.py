"""Tests that the documentation's links, cited paths and generated page match the repository."""

import re
from pathlib import Path

import pytest

from mtrl_ros.parameters.reference import GENERATE_COMMAND, format_reference

ROOT = Path(__file__).parents[1]
PAGES = sorted((*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")))
PAGE_NAMES = [page.relative_to(ROOT).as_posix() for page in PAGES]
FENCED_BLOCK = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
RELATIVE_LINK = re.compile(r"\]\((?!https?:)([^)#\s]*)(?:#([^)\s]*))?\)")
# A path from the repository's root, optionally with pytest's ::test_name.
REPOSITORY_PATH = re.compile(
    r"(?<![\w/.$-])((?:mtrl_ros|test|config|docs|examples|interfaces|launch)/[\w./-]*[\w/])"
    r"(?:::(\w+))?"
)
# A Python file or a directory in backticks, relative to the package.
PACKAGE_PATH = re.compile(r"`([a-z_]+/(?:[a-z_0-9]+/)*(?:\w+\.py)?)`")
# These exist only at run time, or are MQTT topics.
RUNTIME_PATHS = ("mtrl_ros/__pycache__", "mtrl_ros/HOST", "recordings/", "outbox/", "out/", "src/")


def read_prose(page):
    """Return the text of `page` without its fenced code blocks."""
    return FENCED_BLOCK.sub("", page.read_text("utf-8"))


def get_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.+)$", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_parameter_reference_is_up_to_date():
    page_text = (ROOT / "docs/reference/parameters.md").read_text("utf-8")
    assert page_text == format_reference(), f"regenerate it: {GENERATE_COMMAND}"


@pytest.mark.parametrize("page", PAGES, ids=PAGE_NAMES)
def test_relative_links_and_anchors_resolve(page):
    broken_links = []
    for path, anchor in RELATIVE_LINK.findall(read_prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in get_anchors(target)):
            broken_links.append(f"{path}#{anchor}")
    assert not broken_links


@pytest.mark.parametrize("page", PAGES, ids=PAGE_NAMES)
def test_cited_paths_and_tests_exist(page):
    text = page.read_text("utf-8")
    citations = REPOSITORY_PATH.findall(text) + [(path, "") for path in PACKAGE_PATH.findall(text)]
    missing = []
    for path, test_name in sorted(set(citations)):
        if path.startswith(RUNTIME_PATHS):
            continue
        if not any((base / path).exists() for base in (ROOT, ROOT / "mtrl_ros")):
            missing.append(path)
        elif test_name and f"def {test_name}(" not in (ROOT / path).read_text("utf-8"):
            missing.append(f"{path}::{test_name}")
    assert not missing


def test_index_links_to_every_page():
    index = ROOT / "docs/README.md"
    linked_pages = {index.parent / path for path, _ in RELATIVE_LINK.findall(read_prose(index))}
    assert not set(ROOT.glob("docs/**/*.md")) - linked_pages - {index}


def test_pages_cited_in_source_files_exist():
    source_files = (
        ROOT / "Makefile",
        *ROOT.glob("mtrl_ros/**/*.py"),
        *ROOT.glob("interfaces/mtrl_interfaces/*/*"),
    )
    missing = [
        f"{source_file.name}: {path}"
        for source_file in source_files
        for path in re.findall(r"\bdocs/[\w/-]+\.md", source_file.read_text("utf-8"))
        if not (ROOT / path).exists()
    ]
    assert not missing
