"""A chapter's prose, figures and provenance, as outputs of its cells.

What the runner needs travels in the same outputs under `RECORD`, so an executed notebook is the
whole record of a chapter.
"""

import html
import inspect
import os
import random
import sys
import warnings
from importlib import resources
from pathlib import Path
from typing import Any

from illposed._core.errors import DataUnavailable
from illposed._core.notation import typeset
from illposed._core.run_record import this_run
from illposed.report import image_licences, parameters, prose

RECORD = "application/vnd.illposed+json"
PROFILE_VARIABLE, FILES_VARIABLE = "ILLPOSED_PROFILE", "ILLPOSED_FILES"  # set by the runner


held: list[str] | None = None  # the outputs of an answer, while they are gathered


def is_in_report() -> bool:
    return bool(os.environ.get(PROFILE_VARIABLE))


def publish(markup: str, plain: str, **record: Any) -> None:
    from IPython.display import display

    markup = markup if record.get("kind") == "setup" else typeset(markup)
    if held is not None:
        return held.append(markup)
    if "google.colab" in sys.modules:  # where every output is a page of its own
        markup = _scripts_and_style("cdn") + markup
    bundle = {"text/html": markup, "text/plain": plain}
    display(bundle | ({RECORD: record} if record else {}), raw=True)


def begin(seed: int = 0) -> None:
    """Seed every generator. In JupyterLab, check the parameters and load scripts and styles.

    Args:
        seed: For Python, NumPy and torch.

    Examples:
        >>> report.begin(seed=1)
    """
    import numpy as np
    from IPython import get_ipython

    if (shell := get_ipython()) and not is_in_report():  # else the runner did
        shell.user_ns.update(parameters.checked(shell.user_ns["In"], shell.user_ns))
    warnings.filterwarnings("ignore", "IProgress not found")  # no widget is used
    this_run.start_page()
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)
    # A report's pages bring their own copy; its executed notebooks need not carry a megabyte.
    publish(_scripts_and_style("cdn" if is_in_report() else "inline"), "Ready.", kind="setup")


def say(template: str, /, **values: Any) -> None:
    """A sentence about this run's results: Markdown, with `{name}` fields as in `str.format`.

    Args:
        template: The text. Put results and names in fields, where they stay plain text.
        **values: The fields. A list is written out with commas and "and".

    Examples:
        >>> report.say("GSA has an ERGAS of {ergas:.2f}.", ergas=3.14159)
    """
    _paragraph("result", template, values)


def note(template: str, /, **values: Any) -> None:
    """As `say`, set apart as a caveat.

    Args:
        template: The text. Put results and names in fields, where they stay plain text.
        **values: The fields. A list is written out with commas and "and".

    Examples:
        >>> report.note("{names} did not converge.", names=["TV", "HySURE"])
    """
    _paragraph("caveat", template, values)


def available(model: str) -> str:
    """The name of a pretrained model if it can be had; otherwise nothing, and a note that says why.

    Args:
        model: A name on Hugging Face, or a folder.

    Examples:
        >>> report.available("")
        ''
    """
    from illposed.datasets.pretrained import locate

    try:
        return model if model and locate(model) else ""
    except DataUnavailable as error:
        note("**No pretrained weights.** {why} Whatever needs them is left out.", why=error)
        return ""


def figure(panels: Any, caption: str = "", /, *, taken_from: Any = None, **values: Any) -> None:
    """Show a HoloViews object, or a list of them side by side. HoloMaps share one slider.

    Args:
        panels: The figures. Those in a tuple within the list stay together, one above the other.
        caption: A template, as in `say`.
        taken_from: The scene, task or data sets that images show. The edition leaves out any image
            that does not say.
        **values: The caption's fields.

    Examples:
        >>> report.figure(plots.image(scene.pan, "PAN"), "The sharp image.", taken_from=scene)
    """
    from illposed.plots import embedding

    text = prose.markdown(prose.fill(caption, values))
    if image_licences.is_edition() and embedding.has_images(panels):
        if not image_licences.may_picture(taken_from):
            return withhold()
        text += image_licences.credit(taken_from)
    content = embedding.embed(panels, is_in_report())
    publish(f'<figure class="ip-figure">{content}<figcaption>{text}</figcaption></figure>', caption)


def show_plain_plots() -> None:
    """Make a HoloViews object at the end of a cell a `figure`, which needs no kernel afterwards."""
    from IPython import get_ipython

    def show(plot: Any) -> None:
        if sys.modules["holoviews"].Store.current_backend != "bokeh":
            raise NotImplementedError  # so IPython shows it as usual: it is a picture already
        figure(plot)

    formatter = get_ipython().display_formatter.ipython_display_formatter
    formatter.for_type_by_name("holoviews.core.dimension", "Dimensioned", show)


def withhold() -> None:
    _paragraph("withheld", image_licences.why_withheld(), {})


def source(*objects: Any) -> None:
    """Show the library's own code, folded.

    Args:
        *objects: Functions, classes, or entries of `METHODS` and `INDICES`.

    Examples:
        >>> report.source(ps.METHODS["GSA"], ps.INDICES["ERGAS"])
    """
    loaded = (item.load() if hasattr(item, "target") else item for item in objects)
    for item in (part for whole in loaded for part in getattr(whole, "meters", [whole])):
        name, code = f"{item.__module__}.{item.__qualname__}", inspect.getsource(item)
        summary = f"<summary>Source of <code>{html.escape(name)}</code></summary>"
        publish(f'<details class="ip-source">{summary}{prose.python(code)}</details>', code)


def output_path(name: str) -> Path:
    """Where a chapter saves a file: in the report's folder, or in `outputs` under JupyterLab.

    Args:
        name: The file's.

    Examples:
        >>> report.output_path("scores.csv").as_posix()
        'outputs/scores.csv'
    """
    folder = _files_folder()
    folder.mkdir(parents=True, exist_ok=True)
    return folder / name


def finish(device: str = "auto") -> None:
    """The last cell of every executed notebook."""
    from illposed.report.provenance import summary

    publish("", "Done.", kind="provenance", **summary(device, _files_folder().absolute()))


def _scripts_and_style(mode: Any) -> str:
    from bokeh.resources import Resources

    static = resources.files(__package__) / "static"
    names = ("outputs.css", "figures.js", "viewer.js")
    style, *scripts = ((static / name).read_text("utf-8") for name in names)
    bokeh = Resources(mode=mode, components=["bokeh", "bokeh-widgets"]).render_js()
    return f"<style>{style}</style>{bokeh}<script>{''.join(scripts)}</script>"


def _files_folder() -> Path:
    return Path(os.environ.get(FILES_VARIABLE) or "outputs")


def _paragraph(style: str, template: str, values: dict[str, Any]) -> None:
    text = prose.fill(template, values)
    publish(f'<div class="ip-{style}">{prose.markdown(text)}</div>', html.unescape(text))
