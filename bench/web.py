"""How long each view of the service's page takes in Chromium, with a long history."""

import argparse
import statistics
import tempfile
from pathlib import Path

from playwright.sync_api import Page

from bench import report
from harness.browser import CHROMIUM, chromium, sign_in
from harness.postgres import environment_bin, postgres_server
from harness.service import TOKEN, add_history, configuration, mirror, serving

TABLES = 50_000
JOBS = 1_000_000
TARGETS = ["standby", "analytics", "test"]
TARGET_MS = 300
VIEWS = [
    "overview",
    "overview?period=2592000",
    "jobs",
    "jobs?state=failed",
    "jobs?open=true",
    "jobs?table=dds.past_77",
    "queues",
    "events",
    "tables",
    "tables?search=past_4",
    "tables?search=nothing",
    "tables?behind=true",
    "tables/store/dds.past_77",
    "health",
]
# Resolves to the time at which the next change of the view has been painted.
WATCH = """
window.nextPaint = () => new Promise((resolve) => {
  const observer = new MutationObserver(() => {
    if (!document.querySelector("main h1")) return;
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
  });
  observer.observe(document, { childList: true, subtree: true });
});
window.firstPaint = nextPaint();
"""
GO_TO = """async (view) => {
  const start = performance.now();
  location.hash = `#/${view}`;
  return (await nextPaint()) - start;
}"""


def add_options(_parser: argparse.ArgumentParser) -> None:
    pass


def measure(page: Page, view: str, runs: int) -> dict[str, str]:
    clicks, loads = [], []
    for _ in range(runs):
        page.evaluate(GO_TO, "streams")
        clicks.append(page.evaluate(GO_TO, view))
        page.reload()
        loads.append(page.evaluate("firstPaint"))
    if page.title().startswith(("Nothing to show", "No answer")):
        raise RuntimeError(f"{view} shows: {page.inner_text('body')}")
    click, load = statistics.median(clicks), statistics.median(loads)
    return {
        "View": view,
        "From a link, ms": f"{click:.0f}",
        "Slowest": f"{max(clicks):.0f}",
        "With loading the page, ms": f"{load:.0f}",
        f"{TARGET_MS} ms": report.verdict(max(click, load) <= TARGET_MS),
    }


def run(options: argparse.Namespace) -> None:
    if not CHROMIUM:
        print("\nweb: skipped, since chromium is not on PATH")
        return
    tables, jobs = int(TABLES * options.scale), int(JOBS * options.scale)
    with postgres_server(environment_bin()) as server, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        places: dict[str, object] = {"store": folder / "store"}
        for place in ["etl", *TARGETS]:
            server.database().run(f"CREATE DATABASE {place}")
            places[place] = server.database(place)
        server.database("etl").run("CREATE TABLE t (id int)")
        with serving(folder, configuration(places, mirror(TARGETS))) as service:
            service.wait(service.submit("public.t"))
            service.stop()
            add_history(folder / "caravan.db", TARGETS, tables, jobs)
            service.start()
            with chromium() as browser:
                page = browser.new_page()
                page.add_init_script(WATCH)
                sign_in(page, service.url, TOKEN)
                rows = [measure(page, view, options.runs) for view in VIEWS]
    report.print_table(f"The page, with {tables:,} tables and {jobs:,} past jobs", rows)
