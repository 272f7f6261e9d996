import pytest
from illposed import evidence, report
from illposed.datasets.manifest import expand
from illposed.report import claims

PRISMA = expand("prisma")
FULL = {"bands": 159, "PAN pixels a side": 2400, "published schedules": True}


@pytest.fixture
def recorded(monkeypatch):
    records = []
    monkeypatch.setattr(
        claims, "publish", lambda markup, _, **r: records.append(r | {"html": markup})
    )

    def record(**arguments):
        report.claim("It is so.", **{"source": "TRUST §1", "ours": "1"} | arguments)
        return records[-1]

    return record


def test_stand_ins_cannot_contradict_and_smoke_decides_only_arithmetic():
    assert [claims.verdict(False, kind) for kind in claims.EVIDENCE] == [
        "contradicted", "contradicted", "inconclusive", "not testable here",
    ]  # fmt: skip
    assert [claims.verdict(True, kind, smoke=True) for kind in ("arithmetic", "experiment")] == [
        "supported",
        "inconclusive",
    ]


def test_what_happened_is_said_whatever_it_means_for_the_paper(recorded):
    found = [recorded(holds=holds) for holds in (True, False, None)] + [recorded(evidence="none")]
    assert [(r["outcome"], r["verdict"]) for r in found] == [
        ("held", "supported"),
        ("did not hold", "inconclusive"),
        ("tie", "inconclusive"),
        ("not tested", "not testable here"),
    ]
    assert "with other settings than the paper&#x27;s, so the paper is not" in found[1]["html"]
    small = recorded(holds=evidence.TOO_SMALL)
    assert claims.stored(small, "any")["outcome"] == "too small"
    assert claims.meaning(small) == "The difference is too small to matter."


@pytest.mark.parametrize(
    ("source", "owner"),
    [
        ("PRISMABench §5.2", "PRISMABench"),
        ("TRUST App. D", "TRUST"),
        ("our reading of TRUST §3.3", "this project"),
        ("this project, on PRISMABench Table 5", "this project"),
        ("TRUSTED friends", "this project"),
    ],
)
def test_a_paper_owns_only_what_its_text_says(recorded, source, owner):
    assert recorded(source=source)["owner"] == owner


def test_owners_are_counted_apart(recorded):
    found = [recorded(holds=True), recorded(holds=True, owner="<Me>"), recorded(holds=False)]
    counts = claims.tallies(found)
    assert {owner: (n["held"], n["did not hold"]) for owner, n in counts.items()} == {
        "TRUST": (1, 1),
        "<Me>": (1, 0),
    }
    assert "<Me>" not in found[1]["html"]


@pytest.mark.parametrize(
    ("data", "changed", "difference"),
    [
        (PRISMA, {}, None),
        (PRISMA, {"bands": 230}, None),
        (PRISMA, {"bands": 34}, "34 bands, not 159"),
        (PRISMA, {"PAN pixels a side": 600}, "600 PAN pixels a side, not 2,400"),
        (PRISMA, {"published schedules": False}, "no published schedules"),
        (PRISMA, {"methods": 6}, "6 methods, not 21"),
        (PRISMA[:3], {}, "3 of its 10 data sets"),
        ([*PRISMA, "paris"], {}, "other data"),
        ([], {}, "other data"),
    ],
)
def test_only_the_papers_own_experiment_can_contradict_it(recorded, data, changed, difference):
    found = claims.departures("prismabench", "benchmark", data, FULL | changed)
    assert found == ([difference] if difference else [])
    record = recorded(holds=False, **claims.basis("some data", "", found))
    assert record["verdict"] == ("inconclusive" if difference else "contradicted")
    assert (f"Unlike the paper: {difference}" in record["html"]) == bool(difference)


def test_an_answer_leaves_out_what_was_not_measured_and_keeps_values_as_text(monkeypatch):
    shown = []
    monkeypatch.setattr(claims, "publish", lambda markup, _: shown.append(markup))
    sentences = "{name} errs {a:.0%} less.", "It is {b:.1f}.", "Or {c}.", "On {sites}."
    claims.sum_up(*sentences, name="<b>*x*", a=0.2, b=float("nan"), c=None, sites=["p", "q"])
    assert "<p>&lt;b&gt;*x* errs 20% less. On p, q.</p>" in shown[0]
