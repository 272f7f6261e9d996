"""Tables: shown on the page, and saved as CSV with every digit and as booktabs LaTeX."""

import csv
import html
import io
import math
import re
import unicodedata
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from illposed._core.errors import InputError
from illposed._core.run_record import this_run
from illposed.io.guards import inert
from illposed.report import prose
from illposed.report.display import figure, publish

if TYPE_CHECKING:
    import pandas as pd

if TYPE_CHECKING:
    from illposed.evidence import Effect

# Columns of measured time. They differ from run to run, so they get a file of their own.
TIMINGS = ("seconds", "ms per image")
_COUNTS = ("steps", "step", "parameters")  # whole numbers, even as a mean
_LONGEST_SHOWN = 120  # rows


_MOST_ROWS = 40  # of one float; a longer table goes on in the next
_SIZES = {70: r"\small", 80: r"\footnotesize"}  # by the characters in a row; beyond, \scriptsize
_WIDEST = 84  # digits that the text of an article holds at that size
_CAPITAL = 0.5  # how much wider a capital is than a digit
_CHARACTER = 0.5  # its width, in em
_INDICES = {
    "Q2n": r"$Q2^n$",
    "D_lambda": r"$D_\lambda$",
    "D_s": r"$D_s$",
    "D_rho": r"$D_\rho$",
    "D_rho_PAN": r"$D_\rho^{\mathrm{PAN}}$",
}
_SIGNS = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # after \\ or a rule they would be its options
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "−": "$-$",
    "×": r"$\times$",
    "√": r"$\surd$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "ⁿ": "$^n$",
    "–": r"\textendash{}",
}
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"  # those that TeX has a name for


def table(
    name: str,
    frame: "pd.DataFrame | pd.Series",
    caption: str = "",
    /,
    *,
    digits: int = 3,
    best: Mapping[str, bool] | None = None,
    higher_is_better: Mapping[str, bool] | bool | None = None,
    folded: bool | str = False,
    **values: Any,
) -> None:
    """Show a table, which a report saves as `tables/<chapter>/<name>.csv`.

    Args:
        name: Letters, digits, - and _.
        frame: The numbers. A column "x sd" is shown as the ± of column "x".
        caption: A template, as in `say`.
        digits: The decimals that are shown. The file has them all.
        best: For each column, whether higher is better. Its best value is then bold.
        higher_is_better: The same, for each column or for all, where the rows are no contest.
        folded: Show the table on request, under this text if it is one.
        **values: The caption's fields.

    Examples:
        >>> scores = pd.DataFrame({"PSNR": {"mine": 31.2, "Ridge": 28.4}})
        >>> report.table("scores", scores, "On {n} images.", best={"PSNR": True}, n=64)
    """
    if not re.fullmatch(r"[\w-]+", name):
        raise InputError(f"A table's name may hold letters, digits, - and _ only, not {name!r}.")
    frame = frame.to_frame() if frame.ndim == 1 else frame
    keys = [str(level or "") for level in frame.index.names]
    columns = [" ".join(map(str, c)) if isinstance(c, tuple) else str(c) for c in frame.columns]
    rows = [
        [_plain(value) for value in (*(key if len(keys) > 1 else [key]), *row)]
        for key, *row in frame.itertuples(name=None)
    ]
    text = prose.fill(caption, values)
    record: dict[str, Any] = {
        "name": name,
        "caption": text,
        "keys": keys,
        "columns": columns,
        "rows": rows,
    }
    if isinstance(higher_is_better, bool):
        scores = (c for n, c in enumerate(columns, len(keys)) if any(is_number(r[n]) for r in rows))
        higher_is_better = dict.fromkeys(scores, higher_is_better)
    directions = {**(higher_is_better or {}), **(best or {})}
    record["directions"] = {c: bool(up) for c, up in directions.items() if c in columns}
    markup = as_html(record, digits, best)
    record |= {
        "digits": digits,
        "best": {c: bool(v) for c, v in (best or {}).items() if c in columns},
    }
    if this_run.unranked and "method" in keys:
        record["unranked"] = [
            f"Not ranked: {what}. {why}" for what, why in this_run.unranked.items()
        ]
    if folded:
        summary = html.escape("The numbers" if folded is True else folded)
        markup = f'<details class="ip-numbers"><summary>{summary}</summary>{markup}</details>'
    publish(markup, frame.to_string(max_rows=30), kind="table", **record)


def as_html(record: dict[str, Any], digits: int = 3, best: Mapping[str, bool] | None = None) -> str:
    keys, columns, rows = len(record["keys"]), record["columns"], record["rows"]
    place = {name: keys + number for number, name in enumerate(columns)}
    shown = [name for name in columns if not (name.endswith(" sd") and name[:-3] in place)]
    numbers = {c: [row[place[c]] for row in rows if is_number(row[place[c]])] for c in columns}
    texts = {column: formatted(record, column, digits, best) for column in shown}

    def cell(number: int, column: str) -> str:
        row, (text, is_best) = rows[number], texts[column][number]
        value, content = row[place[column]], html.escape(text)
        content = f"<b>{content}</b>" if is_best else content
        if f"{column} sd" in place and (spread := row[place[f"{column} sd"]]) is not None:
            shorter = digits - (is_number(value) and abs(value) >= 10 > spread)  # as the value is
            content += f" <small>± {html.escape(_text(spread, shorter))}</small>"
        return f'<td class="{"number" if numbers[column] else "text"}">{content}</td>'

    head = "".join(f"<th>{html.escape(name)}</th>" for name in record["keys"])
    arrows = {column: _arrow(up) for column, up in record.get("directions", {}).items()}
    head += "".join(
        f'<th class="{"number" if numbers[c] else "text"}">{html.escape(c)}{arrows.get(c, "")}</th>'
        for c in shown
    )
    body = "".join(
        "<tr>{}{}</tr>".format(
            "".join(f'<th scope="row">{html.escape(str(key))}</th>' for key in row[:keys]),
            "".join(cell(number, column) for column in shown),
        )
        for number, row in enumerate(rows[:_LONGEST_SHOWN])
    )
    cut = f" The CSV file has all {len(rows):,} rows." if len(rows) > _LONGEST_SHOWN else ""
    return (
        f'<figure class="ip-table"><figcaption>{prose.markdown(record["caption"] + cut)}'
        '</figcaption><div class="ip-scroll" tabindex="0"><table>'
        f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>"
        "</figure>"
    )


def _arrow(up: bool) -> str:
    meaning = f"{'higher' if up else 'lower'} is better"
    return f'<abbr title="{meaning}" aria-label="{meaning}">{"↑" if up else "↓"}</abbr>'


def formatted(
    record: dict[str, Any], column: str, digits: int, best: Mapping[str, bool] | None
) -> list[tuple[str, bool]]:
    """Each cell of a column as plain text, and whether it is the best as far as it is shown."""
    place = len(record["keys"]) + record["columns"].index(column)
    values = [row[place] for row in record["rows"]]
    numbers, winner = list(filter(is_number, values)), None
    if column not in TIMINGS and max(map(abs, numbers), default=0) >= 10 ** (1 - digits):
        # Only a column of small numbers needs exponents.
        values = [0 if is_number(v) and round(v, digits) == 0 else v for v in values]
        numbers = list(filter(is_number, values))
    if best and column in best and len(numbers) > 1:
        winner = _text((max if best[column] else min)(numbers), digits)
    is_whole = column in _COUNTS or all(n == int(n) for n in numbers)
    shown = 0 if is_whole else 2 if column in TIMINGS else digits

    def text(value: Any) -> str:
        is_instant = column in TIMINGS and is_number(value) and 0 < value < 0.01
        return "<0.01" if is_instant else _text(value, shown)

    return [(text(value), _text(value, digits) == winner) for value in values]


def chosen_columns(record: dict[str, Any], timings: bool) -> list[int]:
    """The places in a row of the results, or of the timings."""
    names = enumerate(record["columns"], len(record["keys"]))
    return [place for place, name in names if (name in TIMINGS) == timings]


def as_csv(record: dict[str, Any], timings: bool = False) -> str | None:
    """The results, or the timings; None if the table has no such column."""
    keys, header = len(record["keys"]), [*record["keys"], *record["columns"]]
    if not (chosen := chosen_columns(record, timings)):
        return None
    text = io.StringIO()
    lines = ([inert(row[n]) for n in (*range(keys), *chosen)] for row in [header, *record["rows"]])
    csv.writer(text).writerows(lines)
    blank = [""] * (keys + len(chosen) - 1)
    csv.writer(text).writerows([line, *blank] for line in record.get("unranked", ()))
    return text.getvalue()


def _plain(value: Any) -> Any:
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, int | float | str) else str(value)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _text(value: Any, digits: int) -> str:
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not is_number(value):
        return value
    decimals = max(0, digits - (abs(value) >= 10) - 2 * (abs(value) >= 100))
    tiny = 0 < abs(value) < 0.5 * 10**-decimals
    return (f"{value:.0e}" if tiny else f"{value:,.{decimals}f}").replace("-", "−")


def effects(
    name: str,
    named: Mapping[str, "Effect"],
    label: str,
    caption: str = "",
    /,
    *,
    threshold: float | None = None,
    logx: bool = False,
    digits: int = 3,
    **values: Any,
) -> None:
    """Plot each effect at every unit and pooled, and fold its numbers beneath as table `name`.

    Args:
        name: The table's.
        named: The effects by their names. One that was measured nowhere is left out.
        label: The axis's.
        caption: A template, as in `say`.
        threshold: Where a line is drawn.
        logx: Use a logarithmic axis, as suits ratios.
        digits: The table's decimals.
        **values: The caption's fields.

    Examples:
        >>> report.effects("gain", {"mine": evidence.effect({"a": 1.0, "b": 1.2})}, "gain, dB")
    """
    import pandas as pd

    from illposed import plots

    if not (named := {key: effect for key, effect in named.items() if len(effect)}):
        return
    if not this_run.has_explained_effects:
        this_run.has_explained_effects = True
        caption += f" In such plots each dot is one {next(iter(named.values())).unit}, and the "
        caption += "diamond pools them."
        if any(effect.interval for effect in named.values()):
            caption += " The bar through it is the 95% interval."
    figure(plots.forest(named, label, threshold=threshold, logx=logx), caption, **values)
    each = pd.concat({key: effect.values for key, effect in named.items()}, axis=1, sort=False)
    pooled = pd.DataFrame(
        {k: [e.mean, *(e.interval or (None, None))] for k, e in named.items()},
        ["pooled", "95% interval from", "95% interval to"],
        dtype=float,
    )
    both = pd.concat([each, pooled.dropna(how="all")]).rename_axis(each.index.name)
    table(name, both, "{label}", digits=digits, folded=True, label=label)


def as_latex(record: dict[str, Any], timings: bool = False) -> str | None:
    """The results, or the timings; None if the table has no such column. It needs only booktabs."""
    if not (chosen := chosen_columns(record, timings)):
        return None
    header, rows, best = (
        [*record["keys"], *record["columns"]],
        record["rows"],
        record.get("best", {}),
    )
    texts = {n: [(str(row[n]), False) for row in rows] for n in range(len(record["keys"]))}
    texts |= {n: formatted(record, header[n], record.get("digits", 3), best) for n in chosen}
    numbers = {n for n in chosen if any(is_number(row[n]) for row in rows)}
    ways = record.get("directions", best)
    plain = {n: [header[n] + "↑" * (header[n] in ways), *(t for t, _ in texts[n])] for n in texts}
    arrows = {name: r"$\uparrow$" if up else r"$\downarrow$" for name, up in ways.items()}
    # The caption is Markdown in which the reader's text is already made of entities.
    caption = escaped(html.unescape(re.sub(r"[*`]", "", record["caption"])))
    title = rf"\caption{{{caption}}}\label{{tab:{re.sub(r'[^A-Za-z0-9-]', '-', record['name'])}}}"
    lines = [r"% Needs \usepackage{booktabs}"]
    for part in _parts(plain, numbers, len(record["keys"])):
        size, layout = _layout({n: plain[n] for n in part}, numbers)
        columns = [[_cell(*cell, header[n] == "index") for cell in texts[n]] for n in part]
        body = [_line(cells) for cells in zip(*columns, strict=True)]
        head = _line(_cell(header[n], False, True) + arrows.get(header[n], "") for n in part)
        for first in range(0, len(body) or 1, _MOST_ROWS):
            lines += [
                r"\begin{table}[htbp]",
                rf"\centering{size}\setlength{{\tabcolsep}}{{4pt}}",
                r"(continued)\par\smallskip" if len(lines) > 1 else rf"{title}\smallskip",
                *(rf"\begin{{tabular}}{{{layout}}}", r"\toprule", head, r"\midrule"),
                *body[first : first + _MOST_ROWS],
                *(r"\bottomrule", r"\end{tabular}"),
                *(rf"\par\smallskip {escaped(line)}" for line in record.get("unranked", ())),
                r"\end{table}",
            ]
    return "\n".join(lines) + "\n"


def _width(texts: list[str], wrapped: bool = False) -> float:
    """Of a column, in digits."""
    texts = re.split(r"\s|(?<=-)", " ".join(texts)) if wrapped else texts
    return max(len(text) + _CAPITAL * sum(map(str.isupper, text)) for text in texts)


def _parts(texts: dict[int, list[str]], numbers: set[int], keys: int) -> list[list[int]]:
    """Columns that cannot fit the page go on in another float, which repeats the rows' names."""
    parts = [list(range(keys))]
    for column in list(texts)[keys:]:
        needed = sum(_width(texts[n], n not in numbers) + 2 for n in (*parts[-1], column))
        if needed > _WIDEST and len(parts[-1]) > keys:
            parts.append(list(range(keys)))
        parts[-1].append(column)
    return parts


def _layout(texts: dict[int, list[str]], numbers: set[int]) -> tuple[str, str]:
    """The type size and the columns. If even the smallest is too wide, texts wrap between words."""
    widths = {n: _width(texts[n]) for n in texts}
    total = sum(widths.values()) + 2 * len(widths)
    size = next((size for most, size in _SIZES.items() if total <= most), r"\scriptsize")
    kinds = {n: "r" if n in numbers else "l" for n in texts}
    slack = {n: widths[n] - _width(texts[n], True) for n in texts if n not in numbers}
    if total > _WIDEST and any(slack.values()):
        share = min(1.0, (total + len(slack) - _WIDEST) / sum(slack.values()))
        for n in filter(slack.get, slack):
            kinds[n] = rf"p{{{_CHARACTER * (widths[n] - share * slack[n] + 1):.1f}em}}"
    return size, "".join(kinds.values())


def escaped(text: str) -> str:
    """Letters beyond Latin and Greek stay as they are, for an engine that knows Unicode."""
    plain = "".join(c if c.isprintable() else " " for c in unicodedata.normalize("NFC", text))
    return re.sub("-(?=-)", "-{}", "".join(map(_character, plain)))  # two would join as a dash


def _cell(text: str, is_best: bool, may_be_index: bool) -> str:
    cell = _INDICES[text] if may_be_index and text in _INDICES else escaped(text)
    return rf"\textbf{{{cell}}}" if is_best else cell


def _character(character: str) -> str:
    if character in _GREEK:
        name = unicodedata.name(character).split()[-1].replace("LAMDA", "LAMBDA")
        return f"$\\{name.capitalize() if character.isupper() else name.lower()}$"
    return _SIGNS.get(character, character)


def _line(cells: Any) -> str:
    return " & ".join(cells) + r" \\"
