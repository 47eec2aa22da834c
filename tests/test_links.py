"""The manual's links, and the pages that the source names, must lead somewhere."""

import re
import subprocess
from collections import Counter
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MARKDOWN = MarkdownIt().enable("table").disable("inline")
# Tests are left out, since their workspaces have folders called docs.
SOURCE = "services", "proto", "contracts", "deploy", "scripts", "Makefile", "docker-compose.yml", "pyproject.toml"


@cache
def blocks(page):
    return MARKDOWN.parse(page.read_text("utf-8"))


@cache
def anchors(page):
    """As GitHub makes them from headings."""
    titles = [blocks(page)[at + 1].content for at, token in enumerate(blocks(page)) if token.type == "heading_open"]
    slugs = Counter(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)
    return {f"{slug}-{number}" if number else slug for slug, count in slugs.items() for number in range(count)}


def links(page):
    texts = (re.sub("`[^`]*`", "", token.content) for token in blocks(page) if token.type == "inline")
    return [link for text in texts for link in re.findall(r"\]\(([^)\s]+)", text) if not urlsplit(link).scheme]


def leads_somewhere(link, base):
    path, _, anchor = unquote(link).partition("#")
    target = (base.parent / path).resolve() if path else base
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_link_in_the_manual_leads_somewhere():
    found = [(page, link) for page in PAGES for link in links(page)]

    assert len(found) > 50
    assert [f"{page.name}: {link}" for page, link in found if not leads_somewhere(link, page)] == []


def test_every_page_is_linked_from_the_readme():
    linked = {ROOT / link.partition("#")[0] for link in links(PAGES[0])}

    assert [page.name for page in PAGES[1:] if page not in linked and page.parent not in linked] == []


def test_every_page_that_the_source_names_exists():
    built = [f"--exclude-dir={name}" for name in ("node_modules", "static", "__pycache__")]
    command = ["grep", "-rIoE", *built, r"docs/[a-z/-]+\.md(#[a-z-]+)?"]
    found = subprocess.run([*command, *SOURCE], cwd=ROOT, capture_output=True, text=True, check=True).stdout.split()

    assert [each for each in found if not leads_somewhere(each.rpartition(":")[2], PAGES[0])] == []
