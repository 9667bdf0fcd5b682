"""The dashboard and the report in Chromium, as a new user meets them. `make browser` runs this file.

The runs are real: those of version 0.1.0, a sweep, and a failed, a killed and a running job. Nothing here
waits for a fixed time, and the browser can reach no host but the dashboard's.
"""

import io
import os
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from advsieve.cli import main

PATIENCE = 120_000
RELEASED = Path(__file__).parents[1] / "released"
STUDY = "<b>a & b</b>"
ROC = 'img[src$="roc.png"]'
OFFLINE = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]

expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def runs(new_bench):
    """The study `stopped` is created last, and the sweep's study is used last."""
    bench, small = new_bench(cold=True), ["samples.evaluation=100"]
    with tarfile.open(RELEASED / "mlflow.tar.xz") as archive:
        archive.extractall(bench.workdir, filter="data")
    bench.run(f"study={STUDY}", *small)
    killed, _ = bench.halt("attacking:1", "study=stopped", "attack.eps=26/255", *small)
    os.killpg(killed.pid, signal.SIGKILL)
    killed.wait()
    for marker in bench.notes.glob("halted-*"):
        marker.unlink()
    bench.halt("attacking:1", "study=stopped", "attack.eps=30/255", *small)
    assert bench.status("study=stopped", "attack=harmless", "attack.crashes=true") == 1
    assert bench.status("-m", f"study={STUDY}", "bit_depth=4,6,9", "fpr=0.025,0.1", *small) == 1
    bench.summary = pd.read_csv(bench.folder() / "summary.csv").dropna(subset="detection_rate")
    return bench


@pytest.fixture(scope="module")
def links(runs):
    """The links that `advsieve ui` prints: the first by the name "", and then each study's."""
    command = [sys.executable, "-m", "advsieve", "ui", "--port", "0", "--workdir", runs.workdir]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            lines = iter(server.stdout.readline, "")
            links = {"": next(lines).split()[-1]}
            while "http" in (line := next(lines)):
                name, link = line.strip().rsplit(maxsplit=1)
                links[name] = link
            yield links
        finally:
            server.send_signal(signal.SIGINT)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert program, "Install Chromium, or name its program in the variable CHROMIUM."
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=OFFLINE)
        context = browser.new_context(viewport={"width": 1440, "height": 900})
        context.set_default_timeout(PATIENCE)
        yield context


@pytest.fixture
def page(browser):
    yield browser.new_page()
    for tab in browser.pages:
        tab.close()


def in_view(page, text):
    """Wait until `text` can be read with no click or scroll: no fold and no edge cuts it off."""
    expect(page.get_by_text(text).first).to_be_in_viewport(ratio=0.95)


def has_loaded(image):
    expect(image).to_have_js_property("complete", True)
    return image.evaluate("image => image.naturalWidth") > 300


def rate_in_table(page, name):
    """Wait for the run `name` in MLflow's table, and return its detection rate, which must be in view."""
    link = page.get_by_role("link", name=name, exact=True).first
    row = link.locator("xpath=ancestor::*[@row-id]").get_attribute("row-id")
    cell = page.locator(f'[row-id="{row}"] [col-id*="detection_rate"]')
    expect(cell).to_be_in_viewport(ratio=0.95)
    return float(cell.inner_text())


def test_the_link_opens_on_the_latest_sweep_and_leads_to_its_curves(runs, links, page):
    assert list(links) == ["", STUDY, "stopped", "released"]
    page.goto(links[""])
    for rate in runs.summary["detection_rate"]:
        in_view(page, f"{rate:.1%} (")
    for text in ("fpr=0.025", "fpr=0.1", "2 of 6 jobs failed", "false alarms", "worst attack"):
        in_view(page, text)
    assert has_loaded(page.locator(ROC))
    expect(page.get_by_text("Show more")).to_be_hidden()

    with page.expect_popup() as opened:  # MLflow opens every link of a description in a new tab.
        page.get_by_role("link", name="in a chart").click()
    page = opened.value
    expect(page.locator(".xtitle").first).to_have_text("fpr_sweep/false_positive_rate")
    for job in runs.summary.itertuples():
        legend = page.get_by_text(f"bit_depth={job.bit_depth} fpr={job.fpr} (fpr_sweep/detection_rate)")
        expect(legend.first).to_be_visible()

    page.get_by_role("link", name="bit_depth=4 fpr=0.1", exact=True).click()
    job = runs.summary.iloc[1]
    for text in (f"{job.detection_rate:.1%} (", f"{job.false_positive_rate:.1%} (", f"{job.auroc:.3f} ("):
        in_view(page, text)
    assert has_loaded(page.locator(ROC))
    page.get_by_role("tab", name="Model metrics").click()
    expect(page.locator(".xtitle").first).to_have_text("fpr_sweep/false_positive_rate")


def test_a_running_a_failed_and_a_killed_job_say_how_they_stand(runs, links, page):
    page.goto(links["stopped"])
    for name, texts in {
        "at 30/255": ["Running.", "It is attacking."],
        "at 26/255": ["Killed.", "ended without notice", "began: attacking", "attack.eps=26/255"],
        "against harmless": ["Failed.", "ZeroDivisionError: a fault in the user's code", "lab.py"],
    }.items():
        page.get_by_role("link", name=name).click()
        for text in texts:
            in_view(page, text)
        page.go_back()

    # Another study, reached by MLflow's own links, shows its rates too.
    page.get_by_role("link", name="Experiments").first.click()
    page.get_by_role("link", name=STUDY).first.click()
    assert rate_in_table(page, "bit_depth=4 fpr=0.025") == pytest.approx(runs.summary["detection_rate"][0])


def test_the_runs_of_the_first_release_show_their_rates(runs, links, page):
    page.goto(links["released"])
    latest = [run for run in runs.runs("metrics.auroc >= 0") if "stage" not in run.data.tags][-1]
    assert rate_in_table(page, latest.info.run_name) == latest.data.metrics["detection_rate"]


@pytest.fixture(scope="module")
def report(runs):
    places = ["--workdir", str(runs.workdir), "--output", str(runs.workdir / "report")]
    assert main(["report", "--study", STUDY, "--study", "stopped", *places]) == 0
    return (runs.workdir / "report" / "report.html").as_uri()


def test_the_report_gives_the_verdict_the_grid_and_what_has_no_result(runs, report, page):
    page.goto(report)
    expect(page.get_by_role("heading", name=STUDY, exact=True)).to_be_visible()
    leaderboard = page.get_by_role("region", name="Leaderboard").first
    sentence = leaderboard.locator("xpath=preceding-sibling::p[1]").inner_text()
    leader = runs.summary.query("fpr == 0.025").nlargest(1, "detection_rate").iloc[0]
    assert f"detects {leader.detection_rate:.1%}" in sentence
    assert "significant" in sentence
    grid = page.get_by_role("region", name="by false-positive rate").inner_text()
    assert all(f"{rate:.1%}" in grid for rate in runs.summary["detection_rate"])
    gaps = page.get_by_role("region", name="Jobs without a result").locator("tbody td:nth-child(2)")
    assert sorted(gaps.all_inner_texts()) == ["failed", "failed", "failed", "killed", "running"]
    assert page.locator("img").count() > 2
    assert all(map(has_loaded, page.locator("img").all()))


def test_on_a_phone_names_stay_in_view_and_tables_show_that_they_scroll(report, page):
    page.set_viewport_size({"width": 400, "height": 800})
    page.goto(report)
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    table = page.get_by_role("region", name="Leaderboard").first

    def right_edge():
        return np.median(np.asarray(Image.open(io.BytesIO(table.screenshot())).convert("L"))[:, -2])

    assert right_edge() < 200
    table.evaluate("table => table.scrollTo(table.scrollWidth, 0)")
    assert table.evaluate("table => table.scrollLeft") > 100
    assert right_edge() > 245
    expect(table.get_by_role("rowheader").first).to_be_in_viewport(ratio=0.95)
