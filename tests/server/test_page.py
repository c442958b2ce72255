"""The status page: what the gateway sends, and how headless Chromium shows it."""

import os
import re
import shutil

import httpx
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from tests.harness.gateway import eventually
from tests.harness.office import OPERATOR_KEY, bearer, function
from tests.simulators import Call, Reply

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
    _, gateway = office.lab.built_in()

    browser.get(f"{gateway.origin}/ui")

    eventually(lambda: text_of(browser, "state") == "serving")
    assert "No request in this period" in text_of(browser, "recent") and "GigaChat-2-Max" in text_of(browser, "routes")
    assert "env_key" not in text_of(browser, "clients") and browser.get_log("browser") == []
