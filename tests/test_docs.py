"""The examples in the docs run, the reference is complete, and the links resolve."""

import re
import shlex
import shutil

import pytest

import graphweld
from graphweld.cli.parser import build_parser
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES_BY_PAGE = {
    page.name: examples
    for page in PAGES
    if (examples := re.findall(r"```(sh|python)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
}


def list_anchors(page):
    headings = re.findall("^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [heading.lower().replace(" ", "-").strip("`") for heading in headings]


@pytest.mark.parametrize("page_name", EXAMPLES_BY_PAGE)
def test_examples_run_in_order(page_name, run_cli, tmp_path, monkeypatch):
    for directory in ("examples", "mappings"):
        shutil.copytree(ROOT / directory, tmp_path / directory)
    monkeypatch.chdir(tmp_path)
    for language, code in EXAMPLES_BY_PAGE[page_name]:
        if language == "python":
            exec(code, {})
        else:
            for command in re.split("^graphweld ", code, flags=re.MULTILINE)[1:]:
                run_cli(*shlex.split(command, comments=True))


def test_reference_names_every_command_and_public_name():
    documented_names = set(re.findall(r"`(\w+)", (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")))
    commands = build_parser()._subparsers._group_actions[0].choices
    methods = {name for name in dir(graphweld.Engine) if not name.startswith("_")}
    assert {*commands, *dir(graphweld), *methods} - documented_names == set()


def test_links_resolve_to_pages_and_headings():
    broken_links = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / (path or page.name)
            if not target.exists() or (anchor and anchor not in list_anchors(target)):
                broken_links.append((page.name, path, anchor))
    assert broken_links == []
