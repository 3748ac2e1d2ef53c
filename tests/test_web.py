"""The web page, in Chromium, against a real service."""

# ruff: noqa: F401, F811

import re
from urllib.parse import urlsplit

import pytest
from api_fixtures import AWKWARD, READ_ONLY, logical, send, site, table_path, watched_site
from kafka_fixtures import broker, new_topic
from playwright.sync_api import expect

from harness.browser import CHROMIUM, chromium, sign_in
from harness.postgres import wait_until
from harness.service import TOKEN, add_history, configuration, serving

VIEWS = ["overview", "jobs", "queues", "events", "tables", "streams", "health"]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("chromium is not on PATH")
    with chromium() as launched:
        yield launched


def is_complaint(line):
    return line.type in ("warning", "error") and not line.text.startswith("Failed to load")


@pytest.fixture
def page(browser):
    """Fails the test if a script throws, breaks the policy, or asks anything of another host."""
    faults = []
    with browser.new_context() as context:
        context.set_default_timeout(60_000)
        opened = context.new_page()
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        opened.on("console", lambda line: is_complaint(line) and faults.append(line.text))
        opened.on(
            "request",
            lambda sent: urlsplit(sent.url).hostname == "127.0.0.1" or faults.append(sent.url),
        )
        yield opened
    assert faults == []


def visit(page, site, view):
    with page.expect_response(re.compile("/api/v1/")):
        page.goto(f"{site.url}/#/{view}")
    current = page.get_by_role("navigation", name="Views").locator("[aria-current]")
    expect(current).to_have_text(re.split("[/?]", view)[0].capitalize())


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(40):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail(f"the Tab key does not reach {target}")


def test_comes_with_a_strict_policy(site):
    policy = send(site.url, "GET", "/", token=None).headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none';")
    assert "frame-ancestors 'none'" in policy
    assert "require-trusted-types-for 'script'" in policy
    assert "unsafe" not in policy


def test_signs_in_and_out(page, site):
    page.goto(f"{site.url}/#/queues")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_text("That token is not known.")).to_be_visible()
    page.keyboard.type(READ_ONLY + "\n")
    expect(row(page, "standby")).to_be_visible()
    expect(page.get_by_text("dashboard (read-only)")).to_be_visible()
    expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)

    page.reload()
    button(page, "Sign out").click()
    expect(page.get_by_label("Token")).to_be_focused()
    assert page.evaluate("[sessionStorage.length, localStorage.length, document.cookie]") == [
        0,
        0,
        "",
    ]


def test_shows_what_is_late_and_leads_to_the_cause(page, site):
    site.add_order(1)
    sign_in(page, site.url, TOKEN)
    expect(page.get_by_role("heading", level=1)).to_have_text("Nothing is late")
    expect(page.get_by_role("img", name="Events done over time: peak 1 /")).to_be_visible()

    site.api.pause("standby")
    site.etl.run("INSERT INTO dds.orders VALUES (2, 2)")
    event = site.service.submit("dds.orders")
    expect(page).to_have_title("1 thing needs attention · Caravan")
    expect(row(page, "standby")).to_contain_text("Late")
    page.get_by_role("link", name=re.compile(r"standby is paused, and \d+\w behind")).click()
    button(page, "Resume standby").click()
    visit(page, site, f"events/{event}")
    expect(row(page, "standby")).to_contain_text("Done")
    assert site.delivered() == [1, 2]


def test_retries_a_job_and_asks_before_cancelling_one(page, site):
    mended, lost = site.fail("dds.mended"), site.fail("dds.lost")
    sign_in(page, site.url, TOKEN)
    page.get_by_role("link", name="2 jobs failed").click()
    expect(row(page, "dds.lost")).to_contain_text(site.api.get(f"jobs/{lost}")["error"])

    site.etl.run("CREATE TABLE dds.mended (id int)")
    button(page, f"Retry job {mended}").click()
    site.job_reaches(mended, "done")
    expect(row(page, "dds.mended")).to_have_count(0)

    button(page, f"Cancel job {lost}").click()
    button(page, "Go back").click()
    assert site.api.get(f"jobs/{lost}")["state"] == "failed"
    button(page, f"Cancel job {lost}").click()
    button(page, "Cancel the job").click()
    site.job_reaches(lost, "cancelled")


def test_changes_a_limit_and_keeps_the_focus_through_refreshes(page, site):
    sign_in(page, f"{site.url}/#/queues", TOKEN)
    button(page, "Limits of standby").click()
    page.get_by_label("Restore: runs at once").fill("7")
    page.keyboard.press("Enter")
    expect(row(page, "standby")).to_contain_text("limit 7")

    button(page, "Pause etl").press("Enter")
    expect(button(page, "Resume etl")).to_be_focused()
    site.service.submit("dds.orders")
    expect(row(page, "etl")).to_contain_text("1 queued")
    expect(button(page, "Resume etl")).to_be_focused()


def test_restores_a_version_by_keyboard_alone(page, site):
    first = site.add_order(1)["version"]
    site.add_order(2)
    sign_in(page, site.url, TOKEN)
    keys = page.keyboard
    page.get_by_role("link", name="Tables", exact=True).press("Enter")
    expect(page.get_by_role("searchbox")).to_be_visible()
    keys.type("/ORD")
    expect(page).to_have_url(re.compile("search=ORD$"))
    tab_to(page, page.get_by_role("link", name="dds.orders"))
    keys.press("Enter")
    expect(page.get_by_role("img", name="Timeline of the 2 versions")).to_be_visible()

    tab_to(page, button(page, f"Restore version {first}"))
    keys.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("pinned")
    keys.press("Escape")
    expect(button(page, f"Restore version {first}")).to_be_focused()
    keys.press("Enter")
    confirm = button(page, "Overwrite the table")
    confirm.press("Enter")
    expect(page.get_by_label("Target")).to_be_focused()
    assert [job for job in site.api.get("jobs")["jobs"] if job["cause"] == "request"] == []

    keys.press("ArrowDown")
    tab_to(page, confirm)
    keys.press("Enter")
    expect(row(page, "standby")).to_contain_text("Pinned")
    assert site.delivered() == [1]
    button(page, "Resume on standby").press("Enter")
    button(page.get_by_role("dialog"), "Resume").press("Enter")
    expect(row(page, "standby")).to_contain_text("Following")
    assert site.delivered() == [1, 2]


def test_warns_of_what_a_restore_would_destroy(page, site):
    site.add_order(1)
    site.standby.run("DROP TABLE dds.orders; CREATE TABLE dds.orders AS SELECT 7 AS id, 7 AS run")
    site.etl.run("INSERT INTO dds.orders VALUES (2, 2)")
    version = site.service.wait(site.service.submit("dds.orders"), "failed")["version"]
    site.api.pause("standby")
    sign_in(page, f"{site.url}/#/{table_path('dds.orders')}", TOKEN)
    button(page, f"Restore version {version}").click()
    page.get_by_label("Target").select_option(label="standby (held)")
    expect(page.get_by_role("dialog")).to_contain_text(
        "Rows written on the target are in no backup"
    )
    expect(page.get_by_role("dialog")).to_contain_text("standby is paused")
    button(page, "Overwrite the table").click()
    page.get_by_role("link", name=re.compile(r"^job \d+$")).click()
    site.etl.run("INSERT INTO dds.orders VALUES (3, 3)")
    newer = site.service.submit("dds.orders")
    site.job_reaches(site.api.get(f"events/{newer}")["backup"]["job"], "done")
    site.api.pause("standby", False)
    expect(page.get_by_role("main")).to_contain_text("Done")
    wait_until(lambda: site.api.get(f"events/{newer}")["state"] == "done", "the newer event")
    assert site.delivered() == [1, 2, 3]


def test_names_and_errors_stay_text(page, site):
    job = site.fail(AWKWARD)
    site.etl.run(f"CREATE TABLE {AWKWARD} (id int)")
    site.deliver(AWKWARD, id="<script>alert(1)<script>")
    sign_in(page, site.url, TOKEN)
    for view in ["jobs", "events", f"jobs/{job}", "tables"]:
        visit(page, site, view)
        expect(page.get_by_role("main")).to_contain_text("<img src=x onerror=alert(1)>")
        expect(page.locator("main img, main script")).to_have_count(0)
    page.get_by_role("link", name="<img").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(AWKWARD)


def test_every_view_fits_a_phone_in_both_schemes(page, watched_site):
    site = watched_site
    long_name = "dds." + "a_rather_long_name_" * 3
    site.etl.run(f"CREATE TABLE {long_name} (id int)")
    event = site.deliver(long_name)
    details = [f"events/{event['id']}", f"jobs/{site.fail()}", table_path(long_name)]
    sign_in(page, site.url, TOKEN)
    page.set_viewport_size({"width": 360, "height": 700})
    for view in details + VIEWS:
        visit(page, site, view)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view

    finding = page.get_by_role("article").filter(has_text="forgotten")
    expect(finding).to_contain_text("pg_drop_replication_slot")
    expect(row(page, "forgetful")).to_contain_text("only reported")
    visit(page, site, "streams")
    expect(page.get_by_role("article")).to_contain_text(re.compile("shop → journal.*Retained WAL"))

    def brightness(scheme):
        page.emulate_media(color_scheme=scheme)
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return max(map(int, re.findall(r"\d+", colour)))

    assert brightness("dark") < 50 < 200 < brightness("light")


def test_holds_only_a_page_of_many_tables(page, site):
    site.add_order(1)
    site.service.stop()
    add_history(site.service.folder / "caravan.db", ["standby"], tables=5000, jobs=20_000)
    site.service.start()
    sign_in(page, f"{site.service.url}/#/tables", TOKEN)
    expect(page.get_by_text("5,001 tables")).to_be_visible()
    expect(page.locator("tbody tr")).to_have_count(50)
    page.get_by_role("link", name="Next").click()
    expect(row(page, "dds.orders")).to_have_count(0)
    page.get_by_role("searchbox").press_sequentially("past_4321")
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.get_by_role("searchbox")).to_have_value("past_4321")
    expect(page.get_by_role("img", name="1 snapshot among its last 2 versions")).to_be_visible()


def test_never_passes_old_figures_off_as_fresh(page, site):
    sign_in(page, site.url, TOKEN)
    visit(page, site, "jobs/999")
    expect(page.get_by_text("There is no job 999")).to_be_visible()
    visit(page, site, "overview")
    site.service.stop()
    expect(page.get_by_role("alert")).to_contain_text("The service does not answer. This is how")
    expect(page).to_have_title("No answer · Caravan")

    site.keep_port()
    site.service.start()
    expect(page).to_have_title("Nothing is late · Caravan")
    expect(page.get_by_text("does not answer")).to_have_count(0)


def test_an_archive_shows_its_rows_and_lag(page, new_topic, tmp_path):
    clicks = new_topic()
    clicks.send(*({"n": n} for n in range(7)))
    entry = '[[archive]]\nsource = "clicks"\narchive = "kept"\nbatch_every = "100ms"'
    text = configuration({"clicks": clicks.url, "kept": "kept"}, entry)
    with serving(tmp_path, text) as service:
        sign_in(page, service.url, TOKEN)
        visit(page, service, "streams")
        card = page.get_by_role("article").filter(has_text="clicks → kept")
        expect(card).to_contain_text(re.compile(r"Messages behind\s*0\s*Rows\s*7\s*Restarts\s*0"))
        page.goto("about:blank")
