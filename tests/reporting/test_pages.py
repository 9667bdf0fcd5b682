"""The docs' tables, from result files and claims."""

from pathlib import Path

import pytest
import yaml

from advsieve.reporting.report import pages
from advsieve.reporting.report.claims import Claim, judge, read_claims
from advsieve.reporting.report.leaderboard import TABLES
from advsieve.results.boards import make_boards
from advsieve.results.files import read_results, result_csv
from advsieve.results.pooling import pool_records

ROOT = Path(__file__).parents[2]


def test_the_docs_are_up_to_date_with_the_result_files():
    stale = pages.stale_pages(ROOT / "results", [ROOT / "docs", ROOT / "README.md"])
    assert not list(stale), "Run: python -m advsieve.reporting.report.pages results docs README.md"
    text = (ROOT / "docs" / "results.md").read_text()
    assert all(f"generated: claims {claim.study} " in text for claim in read_claims(ROOT / "results"))


def test_a_result_file_gives_the_same_tables_as_the_store(job, tmp_path):
    jobs = [job(0.25 + seed / 8, seed=seed, detector="=x", fit=("fgsm", "resnet20")) for seed in (0, 1)]
    jobs += [job(0.5, detector__training__epochs=epochs, eps="8/255") for epochs in "12"]
    jobs += [job(None, attack="cw"), job(0.1, attack="adaptive", attack_knew_detector="true")]
    rows = pool_records([*jobs, job(0.7, dataset__content="other")])
    (tmp_path / "s.csv").write_bytes(result_csv(rows))

    def tables(source):
        return [make(board) for board in make_boards(source) for make in TABLES.values()]

    assert tables(read_results(tmp_path, "s")) == tables(rows)


@pytest.mark.parametrize(
    ("claim", "ours", "verdict"),
    [
        ({"at_least": 0.55}, "60.0% (55.0-65.0)", "reproduced"),
        ({"at_least": 0.58}, "60.0% (55.0-65.0)", "inconclusive"),
        ({"at_most": 20, "figure": "fit_seconds"}, "12 s", "inconclusive: measured without an interval"),
        ({"about": 0.98, "figure": "threshold", "exact": True}, "0.9800", "reproduced"),
        ({"at_least": 0.64}, "60.0% (55.0-65.0)", "inconclusive"),
        ({"at_least": 0.66, "why": "no"}, "60.0% (55.0-65.0)", "not reproduced: no"),
        ({"at_most": 0.7}, "90.0% (85.0-95.0)", "not reproduced: the cause is not known"),
        ({"about": 0.88, "within": 0.07, "select": "eps=0.03137255"}, "90.0% (85.0-95.0)", "reproduced"),
        ({"at_least": 0.1, "minus": "detector=sid"}, "20.0% (12.9-27.1)", "reproduced"),
        ({"at_least": 0, "minus": "attack=cw", "select": "attack=pgd"}, "30.0% (22.9-37.1)", "reproduced"),
        ({"at_most": 0.7, "select": "detector=ebd eps=0.1,null"}, "60.0% (55.0-65.0)", "reproduced"),
        ({"at_least": 0, "select": "dataset=imagenet"}, "", "not run at this scale"),
        ({"at_least": 0, "select": "attack=weak"}, "", "not run at this scale"),
    ],
)
def test_a_claim_is_judged_by_its_least_favourable_row(job, claim, ours, verdict):
    jobs = [job(0.9, eps="8/255"), job(0.6, attack="cw"), job(None, attack="weak")]
    rows = pool_records([*jobs, job(0.4, attack="cw", detector="sid", fit=("cw", "resnet20"))])
    found = judge(Claim(**{"study": "s", "claim": "", "select": "detector=ebd"} | claim), rows)
    assert (found[0], found[-1]) == (ours, verdict)


def test_only_the_marked_places_change_and_a_bad_marker_changes_nothing(job, tmp_path, capsys):
    (tmp_path / "s.csv").write_bytes(result_csv(pool_records([job(0.5), job(0.75, pixels="float")])))
    (tmp_path / "claims.yaml").write_text(yaml.safe_dump([]))
    page, arguments = tmp_path / "a.md", [str(tmp_path)] * 2
    marked = "Mine.\n<!-- generated: detection s pixels=float -->\nold\n<!-- end generated -->\nAlso mine.\n"
    page.write_text(marked)
    for bad in (marked.replace("detection", "what"), marked.replace("<!-- end", "") + marked):
        (tmp_path / "b.md").write_text(bad)
        assert pages.main(arguments) == 2
        assert "b.md" in capsys.readouterr().err
        assert page.read_text() == marked
    (tmp_path / "b.md").unlink()
    assert pages.main(arguments) == 0
    before, _, after = page.read_text().partition("| ebd | 75.0% (70.0-80.0) |")
    assert before.startswith("Mine.\n")
    assert "old\n" not in before
    assert "50.0%" not in before
    assert after == "\n\n<!-- end generated -->\nAlso mine.\n"
