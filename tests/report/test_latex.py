"""Tables as LaTeX."""

from illposed.report import prose
from illposed.report.tables import as_latex, escaped


def test_text_stays_text():
    assert escaped(r"\x{a}_1 50% & $#") == r"\textbackslash{}x\{a\}\_1 50\% \& \$\#"
    assert escaped("[λ]\n*Δ--é") == r"{[}$\lambda${]} {*}$\Delta$-{}-é"


def test_a_table_marks_the_best_and_keeps_times_apart():
    record = {
        "name": "rr",
        "caption": prose.fill("**On** {scene}.", {"scene": "a_*b*"}),
        "keys": ["method"],
        "columns": ["D_s", "seconds"],
        "rows": [["x", -0.5, 1.5], ["y", 0.25, 2.0], ["z", None, 3.0]],
        "digits": 2,
        "best": {"D_s": False},
    }
    assert as_latex(record).splitlines()[3:-2] == [
        r"\caption{On a\_{*}b{*}.}\label{tab:rr}\smallskip",
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"method & $D_s$$\downarrow$ \\",
        r"\midrule",
        r"x & \textbf{$-$0.50} \\",
        r"y & 0.25 \\",
        r"z & \textendash{} \\",
        r"\bottomrule",
    ]
    assert r"x & 1.50 \\" in as_latex(record, timings=True)


def test_a_long_table_goes_on_in_further_floats():
    rows = [[f"row{n}", n] for n in range(81)]
    text = as_latex({"name": "t", "caption": "", "keys": ["k"], "columns": ["v"], "rows": rows})
    assert text.count(r"\begin{table}") == 3 and text.count(r"\caption") == 1
    assert all(text.count(f"row{n} & {n} ") == 1 for n in range(81))


def test_a_wide_table_goes_on_in_a_float_that_repeats_the_names():
    columns = [f"score{n}" for n in range(12)]
    record = {"name": "t", "caption": "", "keys": ["k"], "columns": columns}
    text = as_latex(record | {"rows": [["MTF-GLP-HPM-R", *range(12)]]})
    assert text.count("MTF-GLP-HPM-R &") == text.count(r"\begin{table}") == 2
    assert [text.count(f" {name} ") for name in columns] == [1] * 12
