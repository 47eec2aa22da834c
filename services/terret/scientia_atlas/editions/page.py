"""The report as one HTML file, with no script and nothing to fetch."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from terret.scientia_atlas.editions.document import Document, visible


@cache
def _template() -> Template:
    return Environment(
        loader=PackageLoader("terret.scientia_atlas.editions", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else visible(str(value)),
    ).get_template("page.html.j2")


def write_page(document: Document) -> bytes:
    return _template().render(document=document).encode()
