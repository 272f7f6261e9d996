"""The edition that is committed: what it holds, and that the documents agree with it."""

import json
import re
import zipfile
from urllib.parse import unquote

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from illposed._core.paths import PACKAGE, bundled
from illposed.book import summaries
from illposed.book.chapters import bundled_chapters
from illposed.datasets.manifest import datasets

EDITION = bundled("reports") / "edition"
FILES = [path for path in EDITION.rglob("*") if path.is_file()]
RUN = json.loads((EDITION / "run.json").read_bytes())
NEWER_THAN_THE_EDITION = {"modern-methods", "downstream", "hallucination"}
CLAIMS = json.loads((EDITION / "claims.json").read_bytes())


@pytest.fixture(scope="module")
def pages():
    return {p.name: BeautifulSoup(p.read_bytes(), "html.parser") for p in EDITION.glob("*.html")}


def test_it_is_a_thorough_run_of_known_commits_on_all_the_data():
    assert RUN["profile"] == "thorough" and not RUN["failures"]
    assert set(RUN["chapters"]) == {c.name for c in bundled_chapters()} - NEWER_THAN_THE_EDITION
    for chapter in RUN["chapters"].values():
        assert re.fullmatch("[0-9a-f]{10}", chapter["commit"]) and chapter["machine"]
        assert all(chapter["data"].values()) and not chapter["changed"]


def test_it_is_small_and_holds_no_script_but_ours():
    assert sum(path.stat().st_size for path in FILES) <= 20e6
    ours = {path.name for path in PACKAGE.glob("*/static/*")}
    assert {path.name for path in (EDITION / "assets").iterdir()} <= ours
    starts = {"assets": "//", "data": "window.illposedHeld = [", "search": "illposedIndex.push("}
    for script in EDITION.rglob("*.js"):
        assert script.read_text("utf-8").startswith(starts[script.parent.name])


def test_it_names_no_path_of_the_machine_that_made_it():
    texts = [
        path.read_bytes() for path in FILES if path.suffix in (".html", ".json", ".csv", ".yaml")
    ]
    for path in EDITION.glob("notebooks/*.zip"):
        with zipfile.ZipFile(path) as zipped:
            texts += map(zipped.read, zipped.namelist())
    assert not [
        found
        for t in texts
        for found in re.findall(rb"[\s\"'>]/(?:home|root|tmp|work|Users)/.{0,40}", t)
    ]


def test_every_link_leads_somewhere(pages):
    places = {name: {tag["id"] for tag in page(id=True)} for name, page in pages.items()}
    for name, page in pages.items():
        local = page.select("[href]:not(a[href^='https://']), [src]")
        for address in (tag.get("href") or tag["src"] for tag in local):
            if not address.startswith("data:"):
                file, _, place = unquote(address).partition("#")
                assert (EDITION / (file or name)).is_file(), f"{name}: {address}"
                assert not place or place in places[file or name], f"{name}: {address}"


def test_every_figure_has_a_picture_and_words_and_every_image_a_credit(pages):
    credits = [entry.credit for entry in datasets().values() if entry.pictured]
    for name, page in pages.items():
        assert not page.select(".stream, mark, .math:not(:has(math))"), name
        for panel in page.select(".ip-chart, .ip-drawing, .ip-picture, ip-viewer"):
            assert len(panel.img["alt"]) > 20, name
        for credit in page.select(".ip-credit"):
            assert any(text in credit.text for text in credits)
    assert len(pages["metrics.html"].select("figure:has([src$=webp]):has(.ip-credit)")) == 5


def test_the_findings_are_the_editions():
    assert (EDITION.parent / "findings.md").read_bytes() == (EDITION / "findings.md").read_bytes()


def test_every_headline_stands_for_claims_of_its_owner():
    for paper in summaries.stated():
        for side, owner in (("theirs", paper["name"]), ("ours", "this project")):
            for pattern in paper[side].values():
                owners = {c["owner"] for c in CLAIMS if re.search(pattern, c["claim"])}
                assert owners == {owner}, pattern


def table(name):
    return pd.read_csv(EDITION / "tables" / f"{name}.csv", index_col=0)


def pooled(name, column):
    values = table(name)[column][["pooled", "95% interval from", "95% interval to"]]
    return "{:.2f} ({:.2f} to {:.2f})".format(*values)


def claims(pattern):
    return [claim for claim in CLAIMS if re.search(pattern, claim["claim"])]


def interval(pattern):
    ends = re.search(r"interval (\S+) to ([^,]+)", claims(pattern)[0]["ours"]).groups()
    return "({:z.1f} to {:z.1f})".format(*map(float, ends))


def outcomes(pattern):
    return [claim["outcome"] for claim in claims(pattern)]


def above(name, first, second):
    return f"{table(name).PSNR[first] - table(name).PSNR[second]:.1f} dB"


def figures_of_prismabench():
    rho, gains = "rank-collapse/rho-of-means", table("metrics/gains-ERGAS").loc["pooled"]
    truth, shares = table("metrics/truth-ideal"), table("better-fusion/shares")["best rival"]
    collapse, (gamed,) = claims("near-complete collapse")[0], claims("indices can be gamed")
    return [
        re.search(r"ρ = [\d.]+\d", collapse["theirs"])[0],
        re.search(r"anything from .*\d", collapse["ours"])[0],
        f"On {len(table(rho)) - 3} real pairs we find {pooled(rho, 'classical and converged')}",
        f"{pooled(rho, 'all')} for all {len(table('rank-collapse/scores'))}",
        f"ideal ranking is {pooled('stress-tests/gap', 'all four')}",
        claims("^Of the six methods")[0]["source"].replace("PRISMABench", "winners in its"),
        re.match(r"For at most \d+% more", gamed["ours"])[0],
        f"QNR goes {gains.QNR:.0%} of the way to its best value, and D_ρ^PAN {gains.D_rho_PAN:.0%}",
        f"on {len(truth) - 3} sites with an ideal PAN",
        f"scores {truth.D_rho_PAN.pooled:.2f} against {truth.D_rho.pooled:.2f}",
        f"On {len(shares) - 3} scenes that it was not designed on",
        f"has {1 - shares.pooled:.0%} less error",
    ]


def figures_of_trust():
    trust, diffuser = "TRUST-literal", "trust-measured/diffuser"
    printed = table("trust-optics/consistency").loc["TRUST"]
    encoder = float(re.search(r"alone has (\S+)", claims("9 million")[0]["ours"])[1])
    leads = table("better-recovery/gains").query("method == 'Unrolled'")["gain, dB"]
    return [
        "Photos at 25% are a tie, and there Restormer is "
        + above("trust-photos/scores-25", "Restormer, equal steps", trust),
        f"TRUST is {above('trust-mri/scores', 'U-Net', trust)} behind U-Net",
        f"leads by {above(diffuser, trust, 'U-Net')} {interval('^TRUST beats U-Net')}",
        f"costs {above(diffuser, trust, f'{trust}, no attention')}",
        f"{interval('^Attention helps where')}, which is a tie",
        f"whole patches is {above('trust-ablations/controls', 'Patch-MLP', trust)}",
        f"{interval('^Networks that see whole patches')} above it",
        f"{printed.PSNR:.0f} dB stands beside an MSE that means {printed['PSNR from MSE']:.1f} dB",
        f"{table('trust-full-size/sizes').iloc[:, 0].TRUST:.0f} million parameters",
        f"an encoder of {encoder:.0f} million",
        f"by {leads.photos:.1f} dB on photos and {leads.diffuser:.1f} dB on the real diffuser",
    ]


def test_every_figure_in_the_readmes_findings_is_the_editions():
    readme = (EDITION.parents[1] / "README.md").read_text("utf-8")
    findings = " ".join(readme.split("## Findings")[1].split("\n## ")[0].split()).replace("−", "-")
    for phrase in ("95% intervals", *figures_of_prismabench(), *figures_of_trust()):
        assert phrase in findings
        findings = findings.replace(phrase, "")
    assert not re.findall(r".{0,30}\d.{0,30}", findings)


@pytest.mark.parametrize(
    "pattern, expected",
    [
        ("near-complete collapse", ["tie"]),
        ("^Of the six methods", ["did not hold"] * 3),
        ("indices can be gamed", ["held"]),
        ("and Restormer on (optics|photos 100%)", ["held"] * 2),
        ("and Restormer on photos 25%", ["tie"]),
        ("and Restormer on MRI", ["did not hold"]),
        ("hallucinates less", ["tie"] * 4),
        ("^Attention helps where", ["tie"]),
        ("^Removing .* skips? makes|^The loss with SSIM|^A pretrained encoder", ["held"] * 4),
        ("^Ridge regression beats TRUST in PSNR on (?!MRI)", ["held"] * 5),
        ("^Ridge regression beats TRUST in PSNR on MRI", ["did not hold"]),
        ("^Unrolled is .* rival on (photos|diffuser)", ["held"] * 2),
        ("^Unrolled is .* rival on (?!photos|diffuser)", ["tie"] * 3),
    ],
)
def test_the_outcomes_that_the_readme_puts_in_words(pattern, expected):
    assert outcomes(pattern) == expected


def test_consistent_loses_on_no_scene_as_the_readme_says():
    assert table("better-fusion/shares")["best rival"].max() < 1
