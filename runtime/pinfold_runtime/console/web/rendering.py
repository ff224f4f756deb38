"""Templates. Whatever they print is escaped, and its invisible characters are spelled out."""

import re
import time
from functools import cache
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from pinfold_runtime.console.wording import sentence, tone
from pinfold_runtime.core.units import moment
from pinfold_runtime.core.values import visible
from pinfold_runtime.host.approvals import showing
from pinfold_runtime.host.journal import wording
from pinfold_runtime.report.words import counted

_ESCAPE = re.compile(r"((?:\\u[0-9a-f]{4})+)|\\\\")
_MOST_MARKS = 5000  # more would freeze a browser; the rest are spelled out all the same
_CODE = re.compile(r"`([^`\n]+)`")


def render(template: str, values: dict[str, object]) -> str:
    return _environment().get_template(template).render(values, now=time.time())


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("pinfold_runtime.console"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "moment": moment,
        "span": showing.describe_span,
        "tone": tone,
        "sentence": sentence,
        "counted": counted,
        "escapes": _with_escapes_marked,
        "code": _with_code_spans,
        "part": lambda text: quote(str(text), safe=""),
        "number": "{:,}".format,
    }
    environment.globals |= {"showing": showing, "wording": wording}
    return environment


def _printable(value: object) -> object:
    if value is None:
        return ""
    return value if isinstance(value, Markup) else visible(str(value), keep="\n")


def _with_escapes_marked(json: str) -> Markup:
    def mark(found: re.Match[str]) -> str:
        return f"<mark>{found[0]}</mark>" if found[1] else found[0]

    return Markup(_ESCAPE.sub(mark, str(escape(visible(json, keep="\n"))), _MOST_MARKS))


def _with_code_spans(text: str) -> Markup:
    return Markup(_CODE.sub(r"<code>\1</code>", str(escape(visible(text)))))
