"""The manual's links lead somewhere."""

import re

from projects import REPOSITORY

PAGES = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def test_every_link_has_its_page_and_its_heading():
    links = [(page, each) for page in PAGES for each in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text("utf-8"))]
    broken = []
    for page, link in links:
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{page.name}: {link}")
    assert (broken, len(links) > 100) == ([], True)
