"""HTML pages from Jinja2 templates. Each page is one file that loads nothing from a network."""

from __future__ import annotations

import base64
import hashlib
from functools import cache
from importlib.resources import files

import jinja2
from markupsafe import Markup


def render_template(template_name: str, /, **values: object) -> bytes:
    """Every value is escaped. A template's ``scripts`` value lists the only code that may run."""
    page = _create_environment().get_template(template_name).render({"scripts": ()} | values)
    return page.encode(errors="backslashreplace")


def read_asset(name: str) -> Markup:
    """A bundled style sheet or script, to be inlined."""
    return Markup(files(__package__).joinpath("assets", *name.split("/")).read_text("utf-8"))


def _compute_script_hash(script: str) -> str:
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return f"'sha256-{digest}'"


def _format_number(value: float | None, decimals: int = 1) -> str:
    return "–" if value is None else f"{value:,.{decimals}f}"


@cache
def _create_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals["read_asset"] = read_asset
    environment.filters |= {"number": _format_number, "script_hash": _compute_script_hash}
    return environment
