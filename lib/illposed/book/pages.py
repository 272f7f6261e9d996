"""The report's pages, made from its executed notebooks. They work from a folder, offline."""

import functools
from collections.abc import Container
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from illposed._core.notation import typeset
from illposed._core.paths import bundled
from illposed._core.progress import duration
from illposed.book import (
    body,
    commands,
    notebooks,
    record,
    reference,
    search_index,
    summaries,
)
from illposed.book.chapters import GUIDES, ORDER, part_of, position, tagged
from illposed.book.edition import reword
from illposed.book.execution import records
from illposed.book.folder import Change, as_json
from illposed.datasets import manifest
from illposed.report import claims, prose
from illposed.report.display import RECORD
from illposed.report.parameters import declared
from illposed.report.tables import as_csv, as_latex

_HERE = Path(__file__).parent
_BOKEH = ("bokeh.min.js", "bokeh-widgets.min.js", "bokeh-tables.min.js")
_GUIDES = GUIDES | {reference.FILE: reference.TITLE}


def write_report(out: Path) -> None:
    """Every page and table, from the executed notebooks."""
    with record.changing(out) as change:
        if change.record.get("edition"):
            reword(change)
    with record.changing(out) as change:
        put_assets(change)
        put_pages(change, change.record["chapters"])


def contents(run: dict[str, Any]) -> list[str]:
    """What every page shows of the other chapters."""
    return sorted(f"{name}: {chapter['title']}" for name, chapter in run["chapters"].items())


def put_pages(change: Change, names: Container[str], fresh: dict[str, Any] | None = None) -> None:
    """The overview, and these chapters' pages and tables. `fresh` notebooks are not on disk yet."""
    run, found, executed = change.record, [], {}
    is_edition = run.get("edition", False)
    chapters = [
        run["chapters"][name] | {"name": name, "part": part_of(name)}
        for name in sorted(run["chapters"], key=position)
    ]
    profiles = list(dict.fromkeys(chapter["profile"] for chapter in chapters))
    run["profile"] = profiles[0] if len(profiles) == 1 else "mixed"
    book = {"chapters": chapters, "is_edition": is_edition}
    for chapter in chapters:
        name = chapter["name"]
        notebook = (fresh or {}).get(name) or notebooks.read(change.out, name)
        chapter["is_damaged"] = notebook is None
        if notebook is not None:
            executed[name] = notebook
            found += [claims.stored(e, name) for e in records(notebook) if e["kind"] == "claim"]
    for chapter in chapters:
        name = chapter["name"]
        keeps_its_page = name in run["failures"] and f"{name}.html" in run["written"]
        if name in names and name in executed and not keeps_its_page:
            _put_chapter(change, chapter, executed[name], book)
    context = {"run": run, "claims": found, "tallies": claims.tallies(found), "profiles": profiles}
    context["absent"] = [name for name in ORDER if name not in run["chapters"]]
    papers = summaries.papers(found, executed)
    change.put("index.html", render("index.html.j2", papers=papers, **context, **book))
    for file, title in _GUIDES.items():
        page, markup = body.page_of(file), _guide(file, run["chapters"])
        shown = body.folded_sections(markup) if file == reference.FILE else markup
        change.put(page, render("guide.html.j2", title=title, body=Markup(shown), **book))
        change.put(f"search/{page}.js", search_index.as_script(page, title, markup))
    change.put("claims.json", as_json(found))
    change.put("findings.md", summaries.as_markdown(chapters, found))


def _guide(file: str, chapters: Container[str]) -> str:
    if file == reference.FILE:
        return _reference()
    return body.of_guide((bundled("notebooks") / file).read_text("utf-8"), chapters).markup


@functools.cache
def _reference() -> str:
    return body.of_guide(reference.as_markdown(), ()).markup


def _put_chapter(
    change: Change, chapter: dict[str, Any], notebook: Any, book: dict[str, Any]
) -> None:
    name, page = chapter["name"], f"{chapter['name']}.html"
    cells = render("cells.html.j2", cells=body.in_order(notebook), chapter=chapter, record=RECORD)
    made = body.finished(cells, change.record["chapters"])
    change.put(f"search/{page}.js", search_index.as_script(page, chapter["title"], made.markup))
    tables = [entry for entry in records(notebook) if entry["kind"] == "table"]
    put_tables(change, name, tables, chapter.get("is_tool", False))
    neighbours = [None, *book["chapters"], None]
    place = neighbours.index(chapter)
    context = {
        "chapter": chapter,
        "body": Markup(made.markup),
        "contents": made.contents,
        "notebook": notebooks.without_results(notebook, chapter.get("changed", {})),
        "main": [n for c in tagged(notebook, "main-parameters") for n in declared(c.source, name)],
        "suggestions": {
            cell.source: Markup(body.of_guide(cell.source, change.record["chapters"]).markup)
            for cell in tagged(notebook, "rerun")
        },
        "has_zip": not book["is_edition"] and f"notebooks/{name}.zip" in change.record["written"],
        "previous": neighbours[place - 1],
        "following": neighbours[place + 1],
    }
    change.put(page, render("chapter.html.j2", **context, **book))


def put_tables(
    change: Change, name: str, tables: list[dict[str, Any]], with_latex: bool = False
) -> list[str]:
    """Returns the names of the files under `tables`."""
    files = {}
    for kind in record.TABLE_FOLDERS:
        texts = {f"{table['name']}.csv": as_csv(table, kind == "timings") for table in tables}
        if with_latex:
            texts |= {f"{t['name']}.tex": as_latex(t, kind == "timings") for t in tables}
        files[kind] = {file: text for file, text in texts.items() if text}
        change.put_all(f"{kind}/{name}", files[kind])
    return sorted(files["tables"])


def put_assets(change: Change) -> None:
    """The edition holds no script but ours."""
    from bokeh.util.paths import static_path

    sources = [*(_HERE / "static").iterdir(), *(_HERE.parent / "report" / "static").iterdir()]
    if not change.record.get("edition"):
        sources += [static_path() / "js" / name for name in _BOKEH]
    change.put_all("assets", {source.name: source.read_bytes() for source in sources})


def render(template: str, **context: Any) -> str:
    return _templates().get_template(template).render(**context)


@functools.cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(_HERE / "templates")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(
        body.filters(),
        markdown=lambda text: Markup(prose.markdown(text)),
        typeset=lambda text: Markup(typeset(str(Markup.escape(text)))),
        duration=duration,
    )
    environment.globals.update(
        datasets=manifest.datasets(),
        changes=summaries.changes,
        commands=commands,
        anchor=claims.anchor,
        meaning=claims.meaning,
        outcomes=claims.OUTCOMES,
        rule=summaries.RULE,
        guides={body.page_of(file): title for file, title in _GUIDES.items()},
    )
    return environment
