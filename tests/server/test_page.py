"""The status page: what the gateway sends, and how headless Chromium shows it."""

import asyncio
import os
import re
import shutil
import signal
import time
from contextlib import closing

import httpx
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from gateway.core.environment import Environment
from gateway.store import usage
from gateway.store.access_rows import UsageRow
from gateway.store.database import Database
from gateway.store.settings import read_store_settings
from tests.harness.gateway import eventually
from tests.harness.office import OPERATOR_KEY, bearer, function
from tests.simulators import Call, Fault, Reply

HOSTILE_ALIAS = "<img/src=x/onerror=document.title='owned'>"
HOSTILE_TOOL = "</td><script>document.title='owned'</script>\u202e" + "long" * 40
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server"
)


def test_the_static_files_need_no_key_and_name_no_other_host(office):
    _, gateway = office.site()
    page = httpx.get(f"{gateway.origin}/ui/", follow_redirects=True, trust_env=False)

    assert page.url.path == "/ui" and page.headers["content-type"] == "text/html; charset=utf-8"
    assert "default-src 'none'" in (policy := page.headers["content-security-policy"]) and "unsafe" not in policy
    for route in gateway.app.endpoints.routes:
        if re.fullmatch(r"/ui(/\w+\.\w+)?", route.path):
            file = httpx.get(gateway.origin + route.path, trust_env=False)
            assert file.status_code == 200
            assert set(re.findall(r"https?://[^\"\s]+", file.text)) <= {"http://www.w3.org/2000/svg"}


@pytest.mark.parametrize("client", ["codex", "opencode", "claude", "gemini"])
def test_the_config_to_copy_is_what_setup_prints(office, client):
    _, gateway = office.site()

    printed = office.run("setup", client, "--url", gateway.url, GATEWAY_API_KEY=OPERATOR_KEY).stdout

    assert gateway.http.get("/ui/clients", params={"origin": gateway.origin}).json()["configs"][client] == printed


def test_bad_queries_are_refused(office):
    _, gateway = office.site()

    for path in ("/ui/status?span=year", "/ui/clients", "/ui/clients?origin=javascript:x"):
        assert gateway.http.get(path).status_code == 400


def test_the_page_gets_all_limits_of_a_key_including_the_unset_ones(office):
    office.key("ann", "--at-once=2")
    _, gateway = office.site()

    [key] = gateway.http.get("/ui/status").json()["usage"]["keys"]

    lists = {"aliases": [], "endpoints": [], "tools": [], "denied_tools": []}
    assert key["terms"] == {**lists, "per_minute": None, "at_once": 2, "budget": None}


def test_with_a_broken_database_the_routes_still_show(office):
    office.key("ann")
    (office.lab.folder / "data" / "gateway.sqlite3").write_bytes(b"not a database" * 100)
    _, gateway = office.site()

    status = gateway.http.get("/ui/status").json()

    assert "damaged" in status["database_error"] and status["routes"][0]["models"][0]["alias"] == "gw-model"


@pytest.fixture
def browser(tmp_path):
    program, driver = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
    if not (program and driver):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no chromium and chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    isolation_flags = [
        f"--user-data-dir={tmp_path / 'browser'}",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    for flag in [*FLAGS.split(), *isolation_flags, *(["--no-sandbox"] if os.geteuid() == 0 else [])]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    # With an explicit driver path, Selenium downloads nothing and sends no statistics.
    service = webdriver.ChromeService(driver, env={"PATH": os.environ["PATH"], "HOME": str(tmp_path)})
    with webdriver.Chrome(options, service) as chrome:
        yield chrome


def text_of(browser, id):
    return browser.find_element(By.ID, id).text


def enter_key(browser, key):
    eventually(browser.find_element(By.ID, "key").is_displayed)
    browser.find_element(By.ID, "key").send_keys(key + "\n")


def resize(browser, width, scheme="light"):
    size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    colours = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", colours)


@pytest.mark.clients
def test_an_operator_finds_a_scope_and_a_budget_on_the_page_and_hostile_names_stay_text(any_office, browser):
    sim, gateway = any_office.site(alias=HOSTILE_ALIAS)
    ann, batch = any_office.key("ann", "--budget=100/month"), any_office.key("batch", "--deny-tool=<b>*")
    sim.brain = lambda seen: Reply(calls=[Call(seen.names[0], {})], usage=(1200, 34))
    for key, tool in ((ann, HOSTILE_TOOL), (ann, "again"), (batch, "<b>write")):
        gateway.ask(tools=[function(tool)], service_tier="flex", headers=bearer(key))

    browser.get(f"{gateway.origin}/ui")
    enter_key(browser, ann)
    eventually(lambda: text_of(browser, "login-error") == "That is not the operator's key.")
    assert HOSTILE_ALIAS not in browser.find_element(By.TAG_NAME, "body").get_attribute("textContent")
    browser.get_log("browser")  # Discard the errors of the two refused requests.
    enter_key(browser, OPERATOR_KEY)

    recent = eventually(lambda: text_of(browser, "recent"))
    for expected in ("1,200 → 34", "service_tier.ignored", "budget of 100 tokens", "may not use that tool"):
        assert expected in recent
    assert HOSTILE_TOOL[:44] in recent and "denied tool <b>*" in text_of(browser, "keys")
    assert all(HOSTILE_ALIAS in text_of(browser, id) for id in ("recent", "routes", "clients", "model"))
    assert "0 of 10 running" in text_of(browser, "routes")
    assert len(browser.find_elements(By.CSS_SELECTOR, "#tokens rect.first, #latency circle.first")) == 2
    assert not browser.find_elements(By.CSS_SELECTOR, "main img, main script, td b")
    assert browser.title == "Responses Gateway" and OPERATOR_KEY not in browser.page_source + browser.current_url

    backgrounds = set()
    for width, scheme in ((1280, "light"), (920, "light"), (360, "dark")):
        resize(browser, width, scheme)
        eventually(lambda: browser.execute_script("return document.documentElement.scrollWidth <= innerWidth"))
        backgrounds.add(browser.find_element(By.TAG_NAME, "body").value_of_css_property("background-color"))
    assert len(backgrounds) == 2

    browser.find_element(By.ID, "failed").click()
    eventually(lambda: "1,200 → 34" not in text_of(browser, "recent"))
    browser.find_element(By.XPATH, "//td[contains(., 'may not use that tool')]//button").click()
    assert "may not use that tool" in eventually(lambda: text_of(browser, "explanation"))
    browser.find_element(By.CSS_SELECTOR, "dialog button").click()
    assert browser.get_log("browser") == []
    browser.find_element(By.ID, "forget").click()
    eventually(lambda: browser.execute_script("return document.querySelector('#login:not([hidden])') !== null"))


@pytest.mark.clients
def test_a_new_gateway_with_no_key_shows_an_empty_page_at_once(office, browser):
    _, gateway = office.lab.built_in({"GATEWAY_USAGE_LOG": "true"})

    browser.get(f"{gateway.origin}/ui")

    eventually(lambda: text_of(browser, "state") == "serving")
    assert "No request in this period" in text_of(browser, "recent") and "GigaChat-2-Max" in text_of(browser, "routes")
    assert "env_key" not in text_of(browser, "clients") and browser.get_log("browser") == []


HOUR = 3600


def write_usage(office, rows):
    """Each row is its age in seconds, its key, and any other fields."""
    now = time.time()
    usual = {"endpoint": "POST /responses", "alias": "gw-model", "status": 200, "finish": "stop", "total_ms": 900}
    entries = [
        UsageRow(at=int((now - age) * 1000), id=f"req_{number:032x}", key=key, **usual | fields)
        for number, (age, key, fields) in enumerate(rows)
    ]
    with closing(Database(read_store_settings(Environment(office.store)))) as database:
        asyncio.run(database.write(usage.append, entries))


def open_page(browser, gateway):
    browser.get(f"{gateway.origin}/ui")
    enter_key(browser, OPERATOR_KEY)
    eventually(lambda: text_of(browser, "totals"))


def texts(browser, selector):
    """Read in one step, because a refresh may replace the elements."""
    script = "return [...document.querySelectorAll(arguments[0])].map((node) => node.innerText.trim())"
    return browser.execute_script(script, selector)


def choose(browser, id, value):
    Select(browser.find_element(By.ID, id)).select_by_value(value)


def filter_by(browser, name, text):
    browser.find_element(By.NAME, name).send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE, text, Keys.ENTER)


def refresh_now(browser):
    browser.execute_script("document.dispatchEvent(new Event('visibilitychange'))")


def test_the_filters_and_the_period_work_on_each_database(any_office):
    refused = {"status": 429, "error": "rate_limit_exceeded", "finish": None}
    write_usage(any_office, [(60, "ann", refused), (61, "bob", {"member": "gpu"}), (40 * 24 * HOUR, "old", {})])
    _, gateway = any_office.site()

    def keys(**query):
        return [row["key"] for row in gateway.http.get("/ui/status", params=query).json()["usage"]["recent"]]

    assert keys(code="429") == keys(code="rate_limit_exceeded") == keys(key=" ann\0") == keys(rows=1) == ["ann"]
    assert (keys(model="gpu"), keys(id=f"req_{2:032x}"), keys(id="%")) == (["bob"], ["old"], [])
    assert {gateway.http.get("/ui/status", params={"rows": rows}).status_code for rows in ("0", "x", "9999")} == {400}


def test_a_key_that_is_pasted_as_a_model_or_a_path_is_masked(office):
    _, gateway = office.site()
    gateway.ask(model="x" * 110 + OPERATOR_KEY)
    gateway.http.get(f"/{OPERATOR_KEY}")

    refused = {row["refused"] for row in office.rows(gateway, 2)}
    assert refused == {"x" * 110 + "*" * 10, "/v1/" + "*" * len(OPERATOR_KEY)}


def test_each_process_shows_the_queues_of_the_whole_gateway(office):
    options = {"profile": {"concurrency": 5}, "model_keys": {"concurrency": 1}}
    sim, busy = office.site("openai-chat", {"GATEWAY_WORKERS": "2"}, **options)
    idle = office.replica(busy)
    sim.script(Reply("So far", fault=Fault.stall()))
    for _ in range(3):
        office.lab.enter_context(busy.dial(stream=True, store=False, headers=bearer(OPERATOR_KEY)))

    def figures(gateway):
        [route] = gateway.http.get("/ui/status").json()["routes"]
        return route["in_flight"], route["queue"]["running"], route["models"][0]["queue"]

    eventually(lambda: figures(idle) == figures(busy) == (3, 1, {"slots": 1, "running": 1, "waiting": 2}))


@pytest.mark.clients
def test_an_operator_finds_a_failure_and_the_heaviest_user_in_ten_days_of_usage(office, browser):
    tokens = {"input_tokens": 1234, "output_tokens": 1, "first_token_ms": 300}
    limited = {"status": 429, "error": "rate_limit_exceeded", "message": "At its limit.", "finish": None}
    write_usage(
        office,
        [(hours * HOUR - 600, "bob", {**tokens, "cost": 0.5}) for hours in range(1, 240)]
        + [(24 * HOUR + 60, "bob", tokens), (0, "zoe", {**tokens, "input_tokens": 7_654_321})],
    )
    ann = office.key("ann", "--deny-tool=shell", "--expires=2099-03-05")
    _, gateway = office.site()
    mistyped = gateway.ask(model="<b>gw-modle", headers=bearer(ann)).http.headers["x-request-id"]
    gateway.ask(tools=[function("shell")], headers=bearer(ann))
    gateway.http.post("/api/respones", headers=bearer(ann))
    office.rows(gateway, 244)
    write_usage(office, [(0, "batch", limited)] * 55)
    browser.get(f"{gateway.origin}/ui")
    for wrong in ("wrong", ann):
        enter_key(browser, wrong)
        eventually(lambda: browser.execute_script("return sessionStorage.length") == 0)
    open_page(browser, gateway)

    # The totals are those of the command, and the wrong keys are not among the failures.
    midnight = time.strftime("%Y-%m-%d", time.gmtime())
    for span, since in (("today", midnight), ("week", "7d"), ("month", "30d"), ("day", "24h")):
        choose(browser, "span", span)
        sums = office.data("usage", "--since", since)
        expected = [f"{sum(row[name] or 0 for row in sums):,}" for name in ("requests", "failed", "input_tokens")]
        eventually(lambda expected=expected: texts(browser, "#totals dd")[:3] == expected)
    assert expected[:2] == ["83", "58"]
    assert "currency" in text_of(browser, "totals") and "without 1 unpriced request" in text_of(browser, "totals")
    assert texts(browser, "#keys td:first-child")[:2] == ["zoe", "bob"] and "Mar 2099" in text_of(browser, "keys")
    choose(browser, "order", "failed")
    eventually(lambda: texts(browser, "#keys td:first-child")[:2] == ["batch", "ann"])

    assert set(texts(browser, "#recent td:nth-child(2)")) == {"batch"} and "There are more" in text_of(browser, "cut")
    browser.find_element(By.ID, "more").click()
    eventually(lambda: len(texts(browser, "#recent tbody tr")) == 83 and not text_of(browser, "cut"))
    for name, text, count in (("code", "400", 1), ("model", "<b>gw-modle", 1), ("id", mistyped, 1), ("key", "ann", 3)):
        filter_by(browser, name, text)
        eventually(lambda count=count: len(texts(browser, "#recent tbody tr")) == count)
        if name != "key":
            filter_by(browser, name, "")
    for refused in ("<b>gw-modle", "shell", "/v1/api/respones"):
        assert f"Refused: {refused}" in text_of(browser, "recent")

    browser.refresh()
    eventually(lambda: len(texts(browser, "#recent tbody tr")) == 3)
    assert browser.find_element(By.NAME, "key").get_attribute("value") == "ann"
    assert texts(browser, "#keys td:first-child")[0] == "batch"

    # The keyboard opens a chart's figures. A refresh keeps them open, and keeps the focus and the selected text.
    browser.find_element(By.CSS_SELECTOR, "#tokens summary").send_keys(Keys.ENTER)
    assert "1,234" in text_of(browser, "tokens")
    browser.execute_script("getSelection().selectAllChildren(document.querySelector('#recent td.wide code'))")
    gateway.ask(headers=bearer(ann))
    refresh_now(browser)
    eventually(lambda: texts(browser, "#totals dd")[0] == "84")
    kept = "return [getSelection().toString(), document.activeElement.tagName]"
    assert browser.execute_script(kept) == ["not_found", "SUMMARY"] and "1,234" in text_of(browser, "tokens")
    browser.find_element(By.CSS_SELECTOR, "#clients button").send_keys(Keys.TAB)
    ring = browser.switch_to.active_element
    assert (ring.tag_name, ring.value_of_css_property("outline-offset")) == ("pre", "-3px")


@pytest.mark.clients
def test_the_page_shows_both_gigachat_apis_and_each_member_of_a_pool(office, browser):
    sims, profiles = zip(*(office.lab.profile("gigachat-v1", alias=alias) for alias in "ab"), strict=True)
    for sim, profile in zip(sims, profiles, strict=True):
        del profile["api_mode"]
        sim.script(Fault.status(402))
    pools = [{"public_alias": "coder", "members": ["a", "b"], "rest_seconds": 600}]
    gateway = office.lab.gateway(office.variables(*profiles, pools=pools), model="coder")
    gateway.ask()

    open_page(browser, gateway)

    members = [row.split()[1:4] for row in texts(browser, "#pools tbody tr")]
    assert sorted(members) == [["resting", "1", "1"], ["up", "0", "0"]]
    assert "web search" in texts(browser, "#routes .v1 .unsupported")[0]
    assert "web search" in texts(browser, "#routes .v2 .supported")[0]
    assert {"Yes", "No"} <= set(texts(browser, "#routes dt")) and "GigaChat API v2" in text_of(browser, "routes")


@pytest.mark.clients
def test_a_frozen_gateway_and_a_damaged_database_are_shown_as_unknown(office, browser):
    write_usage(office, [(HOUR, "bob", {}), (8 * 24 * HOUR, "bob", {})])
    profiles = [office.lab.profile("openai-chat", alias=alias)[1] for alias in "ab"]
    gateway = office.process(office.variables(*profiles)).serving()
    open_page(browser, gateway)
    browser.execute_script("scrollTo(0, document.body.scrollHeight)")

    gateway.child.send_signal(signal.SIGSTOP)
    eventually(lambda: text_of(browser, "state") == "not answering", 10)
    in_view = "return scrollY > 0 && document.getElementById('state').getBoundingClientRect().top > 0"
    assert browser.execute_script(in_view)
    assert "are old" in text_of(browser, "age") and texts(browser, "#totals dd")[0] == "1"
    choose(browser, "span", "month")
    choose(browser, "model", "b")
    assert set(texts(browser, "#totals dd")) == {"unknown"}
    assert all("Not known" in text_of(browser, id) for id in ("tokens", "keys", "recent", "clients"))
    gateway.child.send_signal(signal.SIGCONT)
    eventually(lambda: (text_of(browser, "state"), texts(browser, "#totals dd")[0]) == ("serving", "2"))
    assert 'model = "b"' in text_of(browser, "clients") and not text_of(browser, "age")

    gateway.stop()
    (office.lab.folder / "data" / "gateway.sqlite3").write_bytes(b"not a database" * 100)
    open_page(browser, office.site()[1])
    assert set(texts(browser, "#totals dd")) == {"unknown"} and "cannot be read" in text_of(browser, "keys")
