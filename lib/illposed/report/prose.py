"""Markdown with mathematics, and code with colours, as HTML."""

import functools
import html
import re
import string
from typing import Any

from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

_MARKUP = re.compile(r"[\\`*_\[\]<>&$|~#!\n]")
_FORMULA = re.compile(
    r"\$\$(?P<dollars>.+?)\$\$|\\\\\[(?P<block>.+?)\\\\\]|\\\\\((?P<inline>.+?)\\\\\)"
    r"|\\begin\{(?P<name>\w+\*?)\}.*?\\end\{(?P=name)\}",
    re.DOTALL,
)


def markdown(text: str) -> str:
    """Raw HTML stays text. Formulas are left as TeX for the page to typeset."""
    return _parser().render(text)


def fill(template: str, values: dict[str, Any]) -> str:
    """Format a Markdown template. Whatever the values hold, they stay plain text."""
    return _Literal().format(template, **values) if values else template


def fields(template: str) -> set[str]:
    return {name for _, name, _, _ in string.Formatter().parse(template) if name}


def literal(text: object) -> str:
    return _MARKUP.sub(lambda match: f"&#{ord(match[0])};", str(text))


def python(code: str) -> str:
    return highlight(code, PythonLexer(), HtmlFormatter(cssclass="highlight"))


class _Literal(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, list | tuple):
            items = [self.format_field(item, format_spec) for item in value]
            return ("; " if any(", " in item for item in items) else ", ").join(items) or "none"
        return literal(format(value, format_spec))


def new_parser() -> MarkdownIt:
    """With mathematics wherever JupyterLab finds it."""
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    parser.use(dollarmath_plugin, allow_labels=False, renderer=lambda tex, _: html.escape(tex))
    parser.block.ruler.before("math_block", "formula", _formula_on_lines, {"alt": ["paragraph"]})
    parser.inline.ruler.before("math_inline", "formula", _formula_in_text)
    parser.add_render_rule("formula", _render_formula)
    return parser


def _formula_on_lines(state: Any, line: int, last: int, silent: bool) -> bool:
    """It ends a paragraph, since its lines may look like a list or a heading."""
    found = _FORMULA.match(
        state.src, state.bMarks[line] + state.tShift[line], state.eMarks[last - 1]
    )
    end = line + found[0].count("\n") if found else line
    if not found or found["inline"] or state.src[found.end() : state.eMarks[end]].strip():
        return False
    if not silent:
        whole = _FORMULA.match(state.getLines(line, end + 1, state.blkIndent, False).strip())
        state.push("math_block", "math", 0).content = _tex(whole or found)
        state.line = end + 1
    return True


def _formula_in_text(state: Any, silent: bool) -> bool:
    if found := _FORMULA.match(state.src, state.pos, state.posMax):
        if not silent:
            token = state.push("formula", "math", 0)
            token.content, token.info = _tex(found), "inline" if found["inline"] else "block"
        state.pos = found.end()
    return bool(found)


def _tex(found: re.Match) -> str:
    return found["dollars"] or found["block"] or found["inline"] or found[0]


def _render_formula(_: Any, tokens: Any, index: int, *__: Any) -> str:
    return f'<span class="math {tokens[index].info}">{html.escape(tokens[index].content)}</span>'


_parser = functools.cache(new_parser)
