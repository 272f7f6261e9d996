"""A chapter's parameters: read from their cells, and checked before anything runs.

    steps: int = 200  # training steps {1..}

The comment, beside or above, describes the parameter. Braces at its end hold a rule: a range
`{0..1}`, choices `{a, b}`, or the name of a check in `CHECKS`, such as `{@scenes}`.
"""

import ast
import io
import math
import re
import tokenize
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from illposed._core import user_code
from illposed._core.errors import InputError, unknown
from illposed.datasets import manifest
from illposed.io.guards import read_number

_RANGE = re.compile(r"([-+\d.e]*?)\.\.([-+\d.e]*)")


_TYPES = {"bool": "true or false", "int": "a whole number", "float": "a number", "str": "text"}
_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)


def describe(rule: str) -> str:
    if bounds := _RANGE.fullmatch(rule):
        low, high = bounds.groups()
        return (
            f"from {low} to {high}"
            if low and high
            else f"of at least {low}"
            if low
            else f"up to {high}"
        )
    if rule.startswith("@"):
        return f"naming {CHECKS[rule][0]}" if rule in CHECKS else ""
    return f"out of {rule}" if rule else ""


def apply(rule: str, value: Any, folder: Path) -> Any:
    """The value in its standard form. One that breaks the rule raises ValueError."""
    if not rule:
        return value
    if bounds := _RANGE.fullmatch(rule):
        if not float(bounds[1] or "-inf") <= value <= float(bounds[2] or "inf"):
            raise ValueError
        return value
    if rule.startswith("@"):
        if rule not in CHECKS:
            raise unknown("rule", rule, CHECKS)
        return CHECKS[rule][1](value, folder) if value != "" else value
    choices = [choice.strip() for choice in rule.split(",")]
    if not isinstance(value, str):
        if value not in map(float, choices):
            raise ValueError
        return value
    if "FILE.py:NAME" in choices and user_code.is_reference(value):
        return _reference(value, folder)
    if match := [choice for choice in choices if choice.casefold() == value.casefold()]:
        return match[0]
    raise unknown("value", value, choices)


def existing(text: str, folder: Path) -> str | None:
    """The absolute path that the text names, since a chapter runs in another folder."""
    try:
        path = folder / Path(text).expanduser()
        return str(path.resolve()) if path.exists() else None
    except (OSError, ValueError, RuntimeError):
        return None


def _path(value: str, folder: Path) -> str:
    if found := existing(value, folder):
        return found
    raise InputError(f"there is no file or folder {value}. Check the path.")


def _name_or_path(names: Callable[[], list[str]]) -> Callable[[str, Path], str]:
    def check(value: str, folder: Path) -> str:
        if existing(value, folder) or not re.fullmatch(r"[\w-]+", value):
            return _path(value, folder)  # the reader's folder `prisma` wins over our name
        if value not in names():
            raise unknown("data set or file", value, names())
        return value

    return check


def _scene_names() -> list[str]:
    scenes = [name for name, entry in manifest.datasets().items() if entry.group or entry.site]
    return [*manifest.groups(), *scenes, "pavia-centre", "botswana"]


def _reference(value: str, folder: Path) -> str:
    reference = "{}:{}".format(*user_code.locate(value, folder))
    user_code.load(reference)
    return reference


def _entry(table: str, finder: str) -> Callable[[str, Path], str]:
    """A name in that module's table, or the reader's `FILE.py:NAME`, which must load."""

    def check(value: str, folder: Path) -> str:
        if not user_code.is_reference(value):
            return getattr(import_module(f"illposed.{table}"), finder)(value).name
        return _reference(value, folder)

    return check


def _fusion(value: str, folder: Path) -> str:
    from illposed.pansharpening.methods import TRAINED

    check = _entry("pansharpening.methods", "find_method")
    if trained := TRAINED.fullmatch(value.strip()):
        return f"{check(trained[1], folder)}@{_path(trained[2], folder)}"
    return check(value, folder)


def _candidate(value: str, folder: Path) -> str:
    return "fast" if value.casefold() == "fast" else _fusion(value, folder)


def _sensor(value: str, folder: Path) -> str:
    from illposed.pansharpening.sensor import find_sensor

    file = existing(value, folder)
    if file and Path(file).is_file():
        find_sensor(file)
        return file
    return find_sensor(value).name


def _nodata(value: str, _: Path) -> str:
    """It stays text, so that 0 differs from no value."""
    if value.strip().casefold() in ("none", "nan"):
        return value.strip().casefold()
    if (number := read_number(value)) is None:
        raise ValueError
    return repr(number)


def _device(value: str, _: Path) -> str:
    if value not in ("auto", "cpu"):
        from illposed._core import devices

        devices.resolve(value)
    return value


def _wavelengths(value: str, folder: Path) -> str:
    from illposed.io.cubes.wavelengths import given_wavelengths

    given = existing(value, folder) or value
    given_wavelengths(given)
    return given


def _keep(value: float, _: Path) -> float:
    from illposed.recovery.operators import patch_matrix

    patch_matrix(value)
    return value


def _channels(value: int, _: Path) -> int:
    from illposed.recovery.methods import Design

    return Design(value).channels


def _task(value: str, _: Path) -> str:
    from illposed.recovery.tasks import TASKS

    return apply(", ".join(TASKS), value, Path())


def _size_suits_tasks(values: Mapping[str, Any]) -> None:
    """Those that the chapter names, or else those whose instrument it sets."""
    from illposed.recovery.tasks import TASKS, check_settings, settings

    named = values.get("task_names") or [values[n] for n in ("task_name",) if n in values]
    for kind in named or TASKS:
        given = {name: values[name] for name in settings(kind) if name in values}
        if named or given.keys() - {"data", "size", "pairs"}:
            check_settings(kind, **given)


def _supports_can_be_tried(values: Mapping[str, Any]) -> None:
    from illposed.recovery.sparse import check_order

    check_order(values["unknowns"], 2 * values["sparsity"])


_OF_SIZE = {"size", "pairs", "task_name", "task_names", "acceleration", "centre_fraction", "mask"}
# The rules that also look at the chapter's other values, and the values that can break them.
TOGETHER = {
    "@size": (_size_suits_tasks, _OF_SIZE | {"gap", "cell"}),
    "@sparsity": (_supports_can_be_tried, {"unknowns", "sparsity"}),
}
CHECKS: dict[str, tuple[str, Callable[[Any, Path], Any]]] = {
    "@path": ("a file or folder", _path),
    "@scenes": ("a data set, file or folder", _name_or_path(_scene_names)),
    "@data": ("a data set, file or folder", _name_or_path(lambda: ["imagenet", "fastmri"])),
    "@fusion": ("a fusion method, or FILE.py:NAME", _fusion),
    "@candidate": ("a fusion method, FILE.py:NAME, or fast", _candidate),
    "@index": ("an index, or FILE.py:NAME", _entry("pansharpening.indices", "find_index")),
    "@recovery": ("a recovery method, or FILE.py:NAME", _entry("recovery.methods", "find_method")),
    "@sensor": ("a sensor or its file", _sensor),
    "@nodata": ("a number, or none", _nodata),
    "@bands": ("bands by number or name, as in 1-4,B8", lambda value, _: value),
    "@device": ("auto, cpu, cuda or mps", _device),
    "@wavelengths": ("a file, or the wavelengths themselves", _wavelengths),
    "@keep": ("a share (k/16)², such as 1, 0.5625 or 0.25", _keep),
    "@channels": ("an even count, from 2", _channels),
    "@task": ("a task: photos, mri or optics", _task),
    "@size": ("a side from 16 up that suits the task", lambda value, _: value),
    "@sparsity": ("a count from 1 to half the unknowns", lambda value, _: value),
    "@model": ("a model or its folder", lambda value, folder: existing(value, folder) or value),
}


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str  # a key of _TYPES; of the items, for a list
    is_list: bool
    default: Any
    description: str = ""
    rule: str = ""

    @property
    def allowed(self) -> str:
        each = " ".join(filter(None, [_TYPES[self.kind], describe(self.rule)]))
        return f"a list, each item {each}" if self.is_list else each

    def convert(self, given: Any, folder: Path | None = None) -> Any:
        """What text from a command line or a file means. Paths are taken from `folder`."""
        folder = folder or Path.cwd()
        try:
            if not self.is_list:
                if isinstance(given, list) and self.rule in ("@wavelengths", "@bands"):
                    given = ", ".join(map(str, given))
                return self._item(given, folder)
            items = given if isinstance(given, list | tuple) else _split(str(given), folder)
            if not items and self.default:
                raise ValueError
            return [self._item(item, folder) for item in items]
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        except (ValueError, KeyError):
            raise InputError(f"{self.name} must be {self.allowed}, not {given!r}.") from None

    def _item(self, given: Any, folder: Path) -> Any:
        if isinstance(given, list | dict):
            raise ValueError
        value: Any = str(given)
        if self.kind == "bool":
            value = _BOOLEANS[value.strip().casefold()]
        elif self.kind != "str":
            value = _number(value.strip(), whole=self.kind == "int")
        return apply(self.rule, value, folder)


def checked(cells: Sequence[str], values: Mapping[str, Any]) -> dict[str, Any]:
    """A live notebook's parameters, checked and put in standard form as on the command line.

    A kernel sees no tags, so it takes the cells that only assign, and state a rule.
    Objects that no command line could give, such as functions, pass as they are.
    """

    def standard(parameter: Parameter, value: Any) -> Any:
        if parameter.is_list and isinstance(value, list):
            one = replace(parameter, is_list=False)
            return [standard(one, item) for item in value]
        return parameter.convert(value) if type(value).__name__ in _TYPES else value

    found: dict[str, Parameter] = {}
    for cell in cells:
        with suppress(InputError):
            assigned = declared(cell, "", literals_only=False)
            found |= assigned if any(parameter.rule for parameter in assigned.values()) else {}
    result = {name: standard(p, values[name]) for name, p in found.items() if name in values}
    check_together(found, result, set(result))
    return result


def check_together(
    parameters: Mapping[str, Parameter], values: Mapping[str, Any], changed: set[str]
) -> None:
    """Only what a change can have broken, since a check may cost the import of torch."""
    for rule, (check, names) in TOGETHER.items():
        if changed & names and any(parameters[name].rule == rule for name in values):
            check(values)


def declared(cell: str, origin: str, literals_only: bool = True) -> dict[str, Parameter]:
    """The parameters that a cell assigns. Anything but literals would ignore the overrides."""
    try:
        statements = ast.parse(cell).body
    except SyntaxError as error:
        raise InputError(f"{origin}: the parameters cell is not valid Python ({error}).") from None
    tokens = tokenize.generate_tokens(io.StringIO(cell).readline)
    comments = {t.start[0]: t.string.lstrip("# ") for t in tokens if t.type == tokenize.COMMENT}
    comments = {n: text for n, text in comments.items() if not text.startswith(("fmt:", "noqa"))}
    parameters, first_line = {}, 1
    for statement in statements:
        try:
            name, annotation, default = _assignment(statement, literals_only)
        except ValueError:
            raise InputError(
                f"{origin}: `{ast.unparse(statement)}` does not give one name a number, text, "
                "True, False or a list of those. Move it below the parameters cell."
            ) from None
        lines = range(first_line, (statement.end_lineno or first_line) + 1)
        comment, first_line = " ".join(comments[n] for n in lines if n in comments), lines.stop
        description, rule = re.findall(r"^(.*?)\s*(?:\{([^{}]*)\})?$", comment)[0]
        is_list = isinstance(default, list)
        example = (default[0] if default else "") if is_list else default
        kind = next(
            (k for k in _TYPES if re.search(rf"\b{k}\b", annotation)), type(example).__name__
        )
        parameters[name] = Parameter(name, kind, is_list, default, description, rule.strip())
    return parameters


def with_values(cell: str, values: Mapping[str, Any]) -> str:
    """A cell of parameters with these in the place of its defaults. Its comments stay."""
    lines = cell.encode().splitlines(keepends=True)  # columns are counted in bytes
    statements: list[Any] = ast.parse(cell).body
    for statement in reversed(statements):
        if (name := _assignment(statement, True)[0]) in values:
            old, first, last = statement.value, statement.value.lineno, statement.value.end_lineno
            before, after = (
                lines[first - 1][: old.col_offset],
                lines[last - 1][old.end_col_offset :],
            )
            lines[first - 1 : last] = [before + repr(values[name]).encode() + after]
    return b"".join(lines).decode()


def split_values(text: str, separator: str = ",") -> list[str]:
    """Split at the separators that lie outside brackets and quotes."""
    items, depth = [""], 0
    for token in re.findall(r"""(?<![^\s,;\[])(?:"[^"]*"|'[^']*')|.""", text, re.DOTALL):
        depth += (token == "[") - (token == "]")
        if token == separator and not depth:
            items.append("")
        else:
            items[-1] += token
    return [re.sub(r"""^(["'])(.*)\1$""", r"\2", item.strip()) for item in items if item.strip()]


def _assignment(statement: ast.stmt, literals_only: bool) -> tuple[str, str, Any]:
    match statement:
        case ast.AnnAssign(target=ast.Name(id=name), value=value) if value is not None:
            annotation = ast.unparse(statement.annotation)
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            annotation = ""
        case _:
            raise ValueError
    if annotation and not literals_only:  # the annotation says all that a check needs
        return name, annotation, [] if annotation.startswith("list") else ""
    default = ast.literal_eval(value)
    if any(
        type(item).__name__ not in _TYPES
        for item in (default if isinstance(default, list) else [default])
    ):
        raise ValueError
    return name, annotation, default


def _split(text: str, folder: Path) -> list[str]:
    if text.strip() and existing(text, folder):  # a path may hold commas
        return [text]
    inner = re.sub(r"^\[(.*)\]$", r"\1", text.strip(), flags=re.DOTALL)
    return split_values(inner, ";" if ";" in inner else ",")


def _number(text: str, whole: bool) -> float:
    if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text):
        raise InputError(f"{text!r} could have a decimal or a thousands comma. Write it without.")
    if whole and re.fullmatch(r"[+-]?\d+", text):
        return int(text)
    value = read_number(text.replace("_", ""))  # 10_000, as in Python
    if value is None or not math.isfinite(value) or (whole and value % 1):
        raise ValueError
    return int(value) if whole else value
