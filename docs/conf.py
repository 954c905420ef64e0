"""Pages link to each other's sources, so that they read on GitHub; the hooks carry that to HTML."""

import re
from pathlib import Path

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util import logging

import mvps

project, release = "mvps", mvps.__version__
extensions = ["sphinx.ext.autodoc"]
highlight_language = "none"
autodoc_typehints = "none"
html_show_copyright = False
html_theme_options = {"page_width": "1250px", "body_max_width": "none"}


def _rebase_readme(app: Sphinx, path: Path, parent: str, content: list[str]) -> None:
    content[0] = re.sub(r"(<|image:: )docs/", r"\1", content[0])


def _link_pages(app: Sphinx, doctree: nodes.document, docname: str) -> None:
    for link in doctree.findall(nodes.reference):
        target = link.get("refuri", "")
        if not (found := re.fullmatch(r"([\w./-]+)\.rst(?:#(.+))?", target)):
            continue
        page, anchor = found[1].replace("../README", "index"), found[2]
        if page not in app.env.titles or (anchor and anchor not in app.env.get_doctree(page).ids):
            logging.getLogger(__name__).warning(f"broken link to {target}", location=link)
            continue
        link["refuri"] = app.builder.get_relative_uri(docname, page) + (
            f"#{anchor}" if anchor else ""
        )
        if link.astext() == target:
            link[:] = [nodes.Text(app.env.titles[page].astext())]


def setup(app: Sphinx) -> None:
    app.connect("include-read", _rebase_readme)
    app.connect("doctree-resolved", _link_pages)
