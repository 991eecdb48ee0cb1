"""Self-contained HTML pages, from the templates beside this file. All that goes into them is escaped."""

from base64 import b64encode
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def render(template: str, **values: Any) -> str:
    pages = Environment(loader=PackageLoader("everlearn"), autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    pages.filters["percent"] = lambda share: "–" if share is None else f"{share:.1%}"
    pages.filters["embedded"] = lambda content, kind: f"data:{kind};base64,{b64encode(content).decode()}"
    return pages.get_template(template).render(values)
