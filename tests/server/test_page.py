"""The web page in Chromium. If GRAPHWELD_SCREENSHOTS names a directory, a screenshot of each view is saved there."""

import os
import re
import shutil
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.sync_api import expect, sync_playwright

import graphweld
from tests.server.client import TOKEN, ServerProcess
from tests.store.integration import insert_sources, write_integration
from tests.support import LIBRARY_NS, format_records, generate_people

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium_path := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path)


@pytest.fixture
def page(browser):
    """A page that fails the test on a script error, a violation of its security policy, or a non-loopback request."""
    violations = []

    def check_console_message(message):
        if "Content Security" in message.text:
            violations.append(message.text)

    def check_request(request):
        if "//127.0.0.1:" not in request.url:
            violations.append(request.url)

    page = browser.new_page(viewport={"width": 1200, "height": 760})
    page.on("pageerror", lambda error: violations.append(error))
    page.on("console", check_console_message)
    page.on("request", check_request)
    yield page
    page.close()
    assert violations == []


def check_layout(page, screenshot_name):
    """Assert that the page has no horizontal overflow, and save any screenshot."""
    if screenshot_directory := os.environ.get("GRAPHWELD_SCREENSHOTS"):
        page.screenshot(path=Path(screenshot_directory, f"{screenshot_name}.png"), full_page=True)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def wait_for_text(page, expected_text):
    expect(page.locator("main")).to_contain_text(expected_text)


def open_tab(page, tab_name, expected_text):
    page.get_by_role("navigation").get_by_role("link", name=tab_name).click()
    wait_for_text(page, expected_text)


def submit_sparql(page, sparql, expected_text):
    page.get_by_label("SPARQL").fill(sparql)
    page.keyboard.press("Control+Enter")
    wait_for_text(page, expected_text)


def test_empty_store_shows_empty_states_and_prompts_for_the_token(page, tmp_path):
    with ServerProcess(tmp_path / "new-store") as server:
        page.goto(server.url)
        for tab_name, expected_text in (
            ("Overview", "No sources yet"),
            ("Entities", "Type a name"),
            ("Review", "Nothing is in doubt"),
            ("Query", "The answer appears here"),
        ):
            open_tab(page, tab_name, expected_text)
            check_layout(page, f"empty-{tab_name.lower()}")
        submit_sparql(page, "SELECT * { ?s ?p ?o }", "No rows match")
        submit_sparql(page, "SELECT * {\n?s ?p }", "line 2")
        submit_sparql(page, "PREFIX select: <a:> INSERT DATA { select:a select:b 1 }", "Running")
        page.get_by_label("Token").fill(TOKEN)
        check_layout(page, "token")
        page.keyboard.press("Enter")
        wait_for_text(page, "The update is stored")
        assert server.has_match("<a:a> <a:b> 1")


def test_stale_view_shows_its_notice(page, tmp_path):
    with graphweld.Engine(tmp_path / "store") as engine:
        insert_sources(engine, a=':a1 :name "Ann"', b=':b1 :name "Ann"')
        write_integration(engine, ":a1 owl:sameAs :b1")
        insert_sources(engine, b=":b1 :age 7")
    with ServerProcess(tmp_path / "store") as server:
        page.goto(server.url)
        wait_for_text(page, "The merged view is stale")
        open_tab(page, "Query", "The answer appears here")
        submit_sparql(page, "SELECT * { ?s ?p ?o }", "2 rows in")
        wait_for_text(page, "The merged view is stale")
        page.get_by_role("link", name="http://example.org/a1").first.click()
        wait_for_text(page, "Predictions and decisions")
        wait_for_text(page, "The merged view is stale")


def check_query_view(page):
    open_tab(page, "Query", "The merged view")
    for example in ("Some triples", "The least confident statements", "Classes by size", "Ask the models"):
        page.get_by_label("Examples").select_option(label=example)
        page.get_by_role("button", name="Run").click()
        wait_for_text(page, re.compile(r"\d+ rows in"))
    check_layout(page, "query")
    submit_sparql(page, 'SELECT ("=1" AS ?x) {}', "1 row in")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert download.value.path().read_text().split() == ["x", "'=1"]
    submit_sparql(page, f"DESCRIBE <{LIBRARY_NS}b6>", "John Murray")


def reject_statement_in_entity_view(page):
    open_tab(page, "Entities", "Type a name")
    page.get_by_label("Search").fill("around the")
    wait_for_text(page, LIBRARY_NS + "b2")
    check_layout(page, "search")
    page.keyboard.press("Enter")
    expect(page.locator(".properties").first).to_contain_text("1873stock")
    check_layout(page, "entity")
    page.get_by_role("button", name="Reject").last.click()
    wait_for_text(page, "rejected")


def run_alignment_from_overview(page):
    page.get_by_label("stock").uncheck()
    page.get_by_label("Task").select_option("align")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()
    check_layout(page, "task")
    expect(page.get_by_role("button", name="Cancel")).to_be_hidden()


def test_every_view_works_on_an_integrated_store(page, store_copy):
    with ServerProcess(store_copy) as server:
        page.goto(f"{server.url}/#token={TOKEN}")
        wait_for_text(page, "urn:graphweld:source:stock")
        wait_for_text(page, "review candidates")
        assert TOKEN not in page.url
        check_layout(page, "overview")

        check_query_view(page)
        reject_statement_in_entity_view(page)
        open_tab(page, "Overview", "1decisions")
        run_alignment_from_overview(page)
        assert server.send_get("/overview").json["runs"][-1]["task"] == "align"

        page.goto(server.url + "/report")
        wait_for_text(page, "Uncertain statements")
        check_layout(page, "report")


def test_review_accepts_undoes_and_rejects_by_keyboard(page, store_copy):
    with ServerProcess(store_copy) as server:
        first_item, second_item = server.send_get("/review").json[:2]
        first_triple = " ".join(f"<{first_item[position]['iri']}>" for position in ("subject", "predicate", "object"))
        page.goto(f"{server.url}/#token={TOKEN}")
        open_tab(page, "Review", first_item["subject"]["iri"])
        check_layout(page, "review-terms")
        was_asserted = server.has_match(first_triple)
        for key, expected_count, expected_item, is_asserted in (
            ("a", 1, second_item, True),
            ("u", 0, first_item, was_asserted),
            ("r", 1, second_item, False),
        ):
            page.keyboard.press(key)
            wait_for_text(page, f"{expected_count} answered")
            expect(page.locator(".comparison")).to_contain_text(expected_item["object"]["iri"])
            assert server.has_match(first_triple) == is_asserted
        page.reload()
        wait_for_text(page, "0 answered")
        assert first_item not in server.send_get("/review").json
        page.get_by_label("Kind").select_option("align")
        wait_for_text(page, "owl:sameAs")
        check_layout(page, "review")
        page.emulate_media(color_scheme="dark")
        page.set_viewport_size({"width": 420, "height": 760})
        check_layout(page, "review-narrow")


def test_markup_in_data_is_rendered_as_text(page, write_file, tmp_path):
    markup = "<img src=x onerror=alert(1)><b>"
    records = [{"name": markup + "a" * 300, "town": markup}, *generate_people(20)]
    source_paths = [
        write_file(f"<i>{name}.ttl", format_records(name, records) + f":{name}0 :see <javascript:alert(1)> .")
        for name in "ab"
    ]
    graphweld.integrate(*source_paths, store=tmp_path / "store", encoder="none", threshold=1)
    with ServerProcess(tmp_path / "store") as server:
        for relative_url, expected_text in (
            ("#overview", "<i>a"),
            ("#review", "<i>b"),
            ("#entity/" + quote("http://example.org/a0"), markup),
            ("report", "<i>a"),
        ):
            page.goto(f"{server.url}/{relative_url}")
            wait_for_text(page, expected_text)
            assert page.locator("main img, main i, main a[href^=javascript]").count() == 0
            check_layout(page, "markup")
        page.goto(f"{server.url}/#query")
        submit_sparql(page, f"SELECT * {{ ?s ?p ?o }} # {markup}", "rows in")
        assert page.locator("main img, main a[href^=javascript]").count() == 0
