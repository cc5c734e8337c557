"""The dashboard, in Chromium."""

import pytest
from harness import Process, eventually
from playwright.sync_api import expect, sync_playwright
from shelfwise.streams.kafka.local_broker import free_port
from shop import CONFIG, action, impression, item, records

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
TOKENS = {"SHELFWISE_TOKEN": "s" * 16, "SHELFWISE_ADMIN_TOKEN": "a" * 16}

expect.set_options(timeout=30_000)


@pytest.fixture
def page(program):
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program("chromium")) as browser:
        page, errors, hosts = browser.new_page(), [], set()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: hosts.add(request.url.split("/")[2]))
        yield page
        assert (errors, len(hosts)) == ([], 1)


def visit(page, view):
    page.get_by_role("link", name=view).click()


def panel(page, title):
    return page.locator(".panel", has=page.get_by_role("heading", name=title, exact=True))


def test_an_operator_signs_in_and_reads_every_view_and_markup_stays_text(embedded, page):
    worker = embedded.worker(CONFIG + "\n[experiments.launch]\nholdout = 0.5", env=TOKENS)
    worker.headers = {"Authorization": f"Bearer {TOKENS['SHELFWISE_ADMIN_TOKEN']}"}
    page.goto(worker.ready().url)
    for token, shown in zip(TOKENS.values(), ("not the administrator's token", "No shelf can be filled"), strict=True):
        page.get_by_label("token").fill(token)
        page.get_by_role("button", name="Open").click()
        expect(page.get_by_text(shown)).to_be_visible()

    worker.publish([item("odd", genre=MARKUP) | {"title": MARKUP}, *records(1), item("gone") | {"hidden": True}])
    page.get_by_role("button", name=MARKUP).click()
    expect(panel(page, "Why this item").locator("h3")).to_have_text(MARKUP)
    page.get_by_label("Why not").fill("gone")
    page.get_by_role("button", name="Show").click()
    expect(page.get_by_text("It is hidden in the catalogue")).to_be_visible()
    assert worker.stats()["ledger"]["received"] == 6
    assert not any(arm["page"]["users"] for arm in worker.ok("GET", "/v1/report")["experiments"][0]["arms"])

    decision = worker.rank("home", user="ann")["decision"]
    worker.publish([impression(decision), action("play", "odd", decision)])
    worker.call("POST", "/v1/events?wait", [action(MARKUP, "odd")])
    page.get_by_label("Decision").fill(decision)
    page.get_by_role("button", name="Look up").click()
    expect(page.get_by_text("Served to ann")).to_be_visible()
    page.get_by_role("button", name=MARKUP).click()
    expect(panel(page, "Why this item").locator(".good")).to_have_text("play")

    visit(page, "Learning")
    page.get_by_label("Template").select_option("home")
    expect(panel(page, "Share of each source")).to_contain_text("popular100%")
    expect(page.locator(".figures")).to_contain_text("Items seen5Reward1")
    visit(page, "Streams")
    expect(panel(page, "Dead letters")).to_contain_text("<b>bold</b>")
    assert (page.locator("main img").count(), page.title()) == (0, "Shelfwise")
    visit(page, "Experiments")
    expect(panel(page, "launch")).to_contain_text("holdout")
    worker.ok("POST", "/v1/pause")
    expect(page.get_by_text("Learning has been paused")).to_be_visible()
    worker.kill()
    expect(page.get_by_text("The worker does not answer")).to_be_visible()


def test_in_the_demo_a_click_is_a_play_and_the_charts_move_and_fit_a_phone(tmp_path, page):
    port = free_port()
    demo = Process(["demo", "--port", port], tmp_path / "demo.log").start()
    try:
        eventually(lambda: "%" in (tmp_path / "demo.log").read_text(), 120, 0.2)
        page.set_viewport_size({"width": 360, "height": 700})
        page.goto(f"http://127.0.0.1:{port}")
        card = page.locator(".card").nth(1)
        title = card.get_attribute("title")
        with page.expect_response("**/v1/preview"):
            card.click()
        again = page.request.post(f"{page.url}v1/rank", data={"template": "listen_again", "user": "visitor"}).json()
        assert [one["title"] for one in again["items"]] == [title]
        for view, shown in (("Page", ".cover"), ("Learning", "polyline"), ("Streams", "polyline")):
            visit(page, view)
            expect(page.locator(shown).first).to_be_attached()
            assert page.evaluate("() => document.documentElement.scrollWidth") == 360
        expect(page.locator("#health")).not_to_have_text(page.locator("#health").inner_text())
    finally:
        demo.kill()
