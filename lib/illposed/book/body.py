"""A page's body, from an executed notebook's cells or from a guide's Markdown."""

import base64
import functools
import html
import mimetypes
import re
import unicodedata
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from bs4 import BeautifulSoup
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from math_core import LatexError, LatexToMathML

from illposed._core.notation import typeset
from illposed.book import notebooks, teaching
from illposed.book.chapters import GUIDES, PARAMETER_TAGS, tagged
from illposed.report import claims, prose
from illposed.report.display import RECORD
from illposed.report.tables import as_latex, chosen_columns

_TAG = re.compile(r"""<img\b(?:[^>"']|"[^"]*"|'[^']*')*>""", re.IGNORECASE)

# Names, punctuation, operators and spaces, which `code.css` leaves plain: a fifth of a page.
_UNCOLOURED = re.compile(r'<span class="[npow]">([^<]*)</span>')
_TERMINAL_CODE = re.compile(r"\x1b\[.*?[@-~]")

_FORMULA = re.compile(r'<(span|div) class="math (inline|block)">(.*?)</\1>', re.DOTALL)
_CONVERTER = LatexToMathML(allow_unreliable_rendering=True, fancy_error=False)


def attach(notebook: Any, folder: Path) -> None:
    """Put the picture files that the cells name into the notebook."""
    for cell in (cell for cell in notebook.cells if cell.cell_type == "markdown"):
        tokens = (child for block in _parser().parse(cell.source) for child in block.children or ())
        for address in (str(token.attrs["src"]) for token in tokens if token.type == "image"):
            path = folder / unquote(urlsplit(address).path)
            kind = mimetypes.guess_type(path)[0] or ""
            if not urlsplit(address).scheme and kind.startswith("image/") and path.is_file():
                content = base64.b64encode(path.read_bytes()).decode()
                cell.setdefault("attachments", {})[unquote(address)] = {kind: content}


def markdown(cell: Any) -> str:
    """The cell as HTML, with its pictures inside. Any other raw HTML stays text."""
    return _parser().render(cell.source, {"attachments": cell.get("attachments", {})})


@functools.cache
def _parser() -> MarkdownIt:
    parser = prose.new_parser()
    parser.inline.ruler.push("img", _read_tag)
    parser.add_render_rule("image", _render)
    return parser


def _read_tag(state: StateInline, silent: bool) -> bool:
    tag = (found := _TAG.match(state.src, state.pos)) and BeautifulSoup(found[0], "html.parser").img
    if not found or not tag or not tag.get("src"):
        return False
    if not silent:
        token = state.push("image", "img", 0)
        token.attrs = {key: str(tag[key]) for key in ("src", "width", "height") if tag.get(key)}
        token.content = str(tag.get("alt", ""))
    state.pos = found.end()
    return True


def _render(_: Any, tokens: Any, index: int, __: Any, environment: dict[str, Any]) -> str:
    token = tokens[index]
    address = token.attrs["src"]
    if held := environment["attachments"].get(unquote(address).removeprefix("attachment:")):
        kind, content = next(iter(held.items()))
        address = f"data:{kind};base64,{content}"
    elif not address.startswith(("http://", "https://", "data:image/")):
        return f"<mark>Missing picture: {html.escape(unquote(address))}</mark>"
    attributes = token.attrs | {"src": address, "alt": token.content}
    return "<img {}>".format(" ".join(f'{k}="{html.escape(v)}"' for k, v in attributes.items()))


@dataclass(frozen=True)
class Body:
    markup: str
    contents: list[tuple[str, str]]  # the id and the text of each section's heading


def in_order(notebook: Any) -> list[Any]:
    """A page's cells. The answer, which a notebook computes last, follows the first cell.

    The parameters and the suggested change are in the page's box for a rerun instead.
    """
    apart = tagged(
        notebook, *PARAMETER_TAGS, "injected-parameters", "provenance", "rerun", "opening"
    )
    rest = [cell for cell in notebook.cells if cell not in apart]
    answer = [cell for cell in tagged(notebook, "opening") if cell.cell_type == "code"]
    return [*rest[:1], *answer, *rest[1:]]


def filters() -> dict[str, Any]:
    """Those that the template of a notebook's cells needs."""
    return {
        "python": functools.cache(lambda code: _UNCOLOURED.sub(r"\1", prose.python(code))),
        "cell_markdown": lambda cell: typeset(markdown(cell)),
        "stubbed": teaching.stubbed,
        "solved": teaching.solved,
        "shown": _shown,
        "sets_up_holoviews": _sets_up_holoviews,
        "strip_ansi": lambda text: _TERMINAL_CODE.sub("", text),
    }


def _shown(data: dict[str, Any], chapter: str) -> str:
    record = data.get(RECORD, {})
    if record.get("kind") == "claim":
        return typeset(claims.as_html(claims.completed(record)))
    if record.get("kind") == "table":
        return with_downloads(data["text/html"], record, chapter)
    return data["text/html"]


def _sets_up_holoviews(data: dict[str, Any]) -> bool:
    """`hv.extension` shows a logo, and scripts that need a kernel and the network."""
    markers = ("esms-options", 'class="logo-block"')
    is_marked = any(marker in data.get("text/html", "") for marker in markers)
    return is_marked or any(kind.startswith("application/vnd.holoviews_") for kind in data)


def of_guide(text: str, chapters: Container[str]) -> Body:
    return finished(typeset(prose.markdown(text)), chapters)


def folded_sections(markup: str) -> str:
    """Each section shows only its heading, until it is clicked or linked to."""
    section = r"(<h2 .*?</h2>)(.*?)(?=<h[12]\b|\Z)"
    folded = r'<details class="entry"><summary>\1</summary>\2</details>'
    return re.sub(section, folded, markup, flags=re.DOTALL)


def page_of(guide: str) -> str:
    """It keeps the suffix, so that a reader's chapter may be named `terms`."""
    return f"{guide}.html"


def with_downloads(markup: str, table: dict[str, Any], chapter: str) -> str:
    """A table's HTML, with links to its files between the caption and the numbers."""
    links, name = [], html.escape(table["name"])
    has_results = bool(chosen_columns(table, timings=False))
    for folder, label in (("tables", "CSV"), ("timings", "times" if has_results else "CSV")):
        if chosen_columns(table, folder == "timings"):
            links.append(f'<a href="{folder}/{quote(chapter)}/{name}.csv" download>{label}</a>')
    if latex := as_latex(table, timings=not has_results):
        address = notebooks.address("application/x-tex", latex)
        links.insert(1, f'<a href="{address}" download="{name}.tex">LaTeX</a>')
    legend = "↑ higher is better, ↓ lower. " if table.get("directions") else ""
    tools = f'<p class="downloads">{legend}<span>{" · ".join(links)}</span></p>'
    return markup.replace("</figcaption>", f"{tools}</figcaption>", 1)


def finished(markup: str, chapters: Container[str]) -> Body:
    """With links, anchors and formulas. `chapters` are those of the report."""
    markup, contents = _with_anchors(_linked(markup, chapters))
    return Body(as_mathml(markup), contents)


def _linked(body: str, chapters: Container[str]) -> str:
    """Links to notebooks and guides, which work in JupyterLab, lead to their pages instead."""

    def page(found: re.Match) -> str:
        file, place = found[1], found[2] and f"#{_anchor(unquote(found[2]))}"
        if file in GUIDES:
            return f'<a class="term" href="{page_of(file)}{place}"'
        if (name := file.removesuffix(".ipynb")) == file:
            return found[0]
        # A report may hold only some of the chapters that its text mentions.
        return f'<a class="chapter" href="{name}.html{place}"' if name in chapters else "<a"

    return re.sub(r'<a href="(?:[\w.-]+/)*([\w.-]+)((?:#[^"]*)?)"', page, body)


def _with_anchors(body: str) -> tuple[str, list[tuple[str, str]]]:
    contents: dict[str, str] = {}

    def anchored(match: re.Match) -> str:
        text = html.unescape(re.sub(r"<[^>]+>", "", match[1]))
        anchor = _anchor(text)
        anchor += f"-{len(contents)}" if anchor in contents else ""
        contents[anchor] = text
        return f'<h2 id="{anchor}">{match[1]}</h2>'

    return re.sub(r"<h2>(.*?)</h2>", anchored, body), list(contents.items())


def _anchor(heading: str) -> str:
    return re.sub(r"\W+", "-", unicodedata.normalize("NFKC", heading).lower()).strip("-")


def as_mathml(markup: str) -> str:
    """Every formula that `prose.markdown` left as TeX. One that is faulty stays TeX, marked."""
    return _FORMULA.sub(_converted, markup)


def _converted(found: re.Match) -> str:
    tag, kind, tex = found[1], found[2], html.unescape(found[3]).strip()
    tex = re.sub(r"\\begin\{eqnarray\*?\}", r"\\begin{array}{rcl}", tex)
    tex = re.sub(r"\\end\{eqnarray\*?\}", r"\\end{array}", tex)
    # Equations that stand side by side are set apart, so that a phone can wrap them.
    may_wrap = kind == "block" and "\\begin" not in tex
    choices = [re.split(r"(?<=,)\s*\\qquad", tex), [tex]] if may_wrap else [[tex]]
    for parts in choices:
        try:
            content = "".join(
                _CONVERTER.convert_with_local_state(part, displaystyle=kind == "block")
                for part in parts
            )
            break
        except LatexError as error:
            content = f'<mark title="{html.escape(str(error))}">{html.escape(tex)}</mark>'
    return f'<{tag} class="math {kind}">{content}</{tag}>'
