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
CLAIMS = json.loads((EDITION / "claims.json").read_bytes())
UNSEEN = "sites it was not designed on"


@pytest.fixture(scope="module")
def pages():
    return {p.name: BeautifulSoup(p.read_bytes(), "html.parser") for p in EDITION.glob("*.html")}


def test_it_is_a_thorough_run_of_known_commits_on_all_the_data():
    assert RUN["profile"] == "thorough" and not RUN["failures"]
    assert set(RUN["chapters"]) == {c.name for c in bundled_chapters()}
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
    assert len(pages["metrics.html"].select("figure:has([src$=webp]):has(.ip-credit)")) == 4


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


def claims(pattern):
    return [claim for claim in CLAIMS if re.search(pattern, claim["claim"])]


def outcomes(pattern):
    return [claim["outcome"] for claim in claims(pattern)]


def figures_of_prismabench():
    rho, of_all = (column for _, column in table("rank-collapse/rho-of-means").items())
    gains, (gamed,) = table("metrics/gains-ERGAS").loc["pooled"], claims("indices can be gamed")
    shares = table("better-fusion/shares")[UNSEEN].dropna()
    return [
        f"On {len(rho.dropna()) - 3} real pairs, the two rankings have a correlation of",
        "{:.2f}, with a 95% interval of {:.2f} to {:.2f}".format(*rho.iloc[-3:]),
        f"only {rho.name}; with the rest it is {of_all.pooled:.2f}",
        re.match(r"For at most \d+% more", gamed["ours"])[0],
        f"QNR, {gains.QNR:.0%} of the way to perfect, and the new one {gains.D_rho_PAN:.0%}",
        f"has {1 - shares.pooled:.0%} less error",
        f"on {len(shares) - 3} sites that it was not designed on",
    ]


def figures_of_trust():
    psnr, printed = table("better-recovery/scores"), table("trust-optics/consistency").loc["TRUST"]
    encoder = float(re.search(r"alone has (\S+)", claims("9 million")[0]["ours"])[1])
    behind = psnr.loc["Restormer"] - psnr.loc["TRUST-literal"]
    ahead = psnr.loc["Unrolled"] - psnr.drop("Unrolled").max()
    tasks = "by {:.1f} dB on photographs, {:.1f} dB on MRI"
    return [
        f"Restormer leads it {tasks} and {{:.1f}} dB on a".format(*behind),
        f"{printed.PSNR:.0f} dB stands beside an error that means {printed['PSNR from MSE']:.1f}",
        f"{table('trust-full-size/sizes').iloc[:, 0].TRUST:.0f} million parameters",
        f"an encoder of {encoder:.0f} million",
        f"rival {tasks}, {{:.1f}} dB on the endoscope and {{:.1f}} dB on real".format(*ahead),
    ]


def test_every_figure_in_the_readmes_findings_is_the_editions():
    readme = (EDITION.parents[1] / "README.md").read_text("utf-8")
    findings = " ".join(readme.split("## Findings")[1].split("\n## ")[0].split()).replace("−", "-")
    for phrase in ("3 dB halves", *figures_of_prismabench(), *figures_of_trust()):
        assert phrase in findings
        findings = findings.replace(phrase, "")
    assert not re.findall(r".{0,30}\d.{0,30}", findings)


@pytest.mark.parametrize(
    "pattern, expected",
    [
        ("RR rank is a poor predictor", ["tie"]),
        ("indices can be gamed", ["held"]),
        ("than U-Net, TransUNet and Restormer", ["did not hold"] * 5),
        ("^Removing any skips|^The loss with SSIM|^Attention improves|^A pretrained", ["held"] * 4),
        ("reaches 72 dB|9 million parameters", ["did not hold"] * 2),
        ("^Unrolled is above its best rival", ["held"]),
    ],
)
def test_the_outcomes_that_the_readme_puts_in_words(pattern, expected):
    assert outcomes(pattern) == expected


def test_consistent_loses_on_no_site_and_its_lead_is_gone_under_all_flaws_as_the_readme_says():
    shares = table("better-fusion/shares")
    assert shares[UNSEEN].max() < 1 <= shares["all six"].pooled
