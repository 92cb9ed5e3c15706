"""The pieces of a report. Each shows itself in Jupyter, and escapes all text that it is given."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from markupsafe import Markup

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUMMARY_TYPE = "application/vnd.unstuck.summary+json"
SHORT_CELL = 16


@dataclass(frozen=True)
class Block:
    html: Markup
    summary: Mapping[str, str] | None = None  # what the index says of this report

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        return {"text/html": str(self.html)} | (
            {SUMMARY_TYPE: self.summary} if self.summary else {}
        )


def stack(blocks: Iterable[Block]) -> Block:
    return Block(Markup("\n").join(block.html for block in blocks))


def paragraph(*sentences: str, kind: str = "") -> Block:
    # The class stops JupyterLab from reading the text between two dollar signs as mathematics.
    template = Markup('<p class="tex2jax_ignore {}">{}</p>')
    return Block(template.format(kind, " ".join(filter(None, sentences))))


def heading(text: str) -> Block:
    return Block(Markup("<h3>{}</h3>").format(text))


def bullets(items: Iterable[str]) -> Block:
    return Block(
        Markup('<ul class="tex2jax_ignore">{}</ul>').format(_each("li", filter(None, items)))
    )


def listing(text: str) -> Block:
    return Block(Markup("<pre>{}</pre>").format(text))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Block:
    head = Markup("<thead><tr>{}</tr></thead>").format(_each("th", header)) if header else ""
    body = _each("tr", (Markup("").join(map(_cell, row)) for row in rows))
    template = Markup('<div class="table tex2jax_ignore"><table>{}<tbody>{}</tbody></table></div>')
    return Block(template.format(head, body))


def figure(drawn: "Figure", alt: str, caption: str) -> Block:
    png = io.BytesIO()
    drawn.savefig(png, format="png", dpi=130, metadata={"Software": None})
    template = Markup(
        '<figure><img alt="{}" src="data:image/png;base64,{}" style="max-width:100%">'
        "<figcaption>{}</figcaption></figure>"
    )
    return Block(template.format(alt, base64.b64encode(png.getvalue()).decode(), caption))


def _cell(value: object) -> Markup:
    """A number or a name must not break at its hyphen."""
    unbroken = Markup(' style="white-space:nowrap"') if len(str(value)) <= SHORT_CELL else ""
    return Markup("<td{}>{}</td>").format(unbroken, value)


def _each(tag: str, items: Iterable[object]) -> Markup:
    return Markup("").join(Markup("<{0}>{1}</{0}>").format(tag, item) for item in items)
