"""Drives `sheaf ui` in headless Chromium. `SHEAF` names the binary; by default it is the package's."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

SHEAF = os.environ.get("SHEAF") or Path(sys.executable).with_name("sheaf")
MARKUP = """<script>document.title = "taken"</script><img src="/taken" onerror="document.title = 'taken'">

<b id="list">bold</b> <style>body { display: none }</style> <iframe src="/taken"></iframe>

[one](javascript:alert(1)) [two](JaVaScRiPt:alert(1)) [three](data:text/html,x) <javascript:alert(1)>
[four](/taken)
![picture](http://127.0.0.1/taken.png) **strong**"""

expect.set_options(timeout=30_000)


class Site:
    def __init__(self, data):
        self.data, self.server, self.port = data, None, "0"

    def run(self, *args, lines=()):
        text = "".join(json.dumps(line) + "\n" for line in lines)
        subprocess.run(
            [SHEAF, "--data", self.data, *args], input=text, text=True, check=True, capture_output=True
        )

    def serve(self):
        self.stop()
        self.server = subprocess.Popen(
            [SHEAF, "--data", self.data, "ui", "--port", self.port], stdout=subprocess.PIPE, text=True
        )
        url = self.server.stdout.readline().strip()
        self.port = url.split(":")[2].split("/")[0]
        return url

    def stop(self):
        if self.server:
            self.server.kill()
            self.server.communicate()
            self.server = None


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        chromium = (
            shutil.which("chromium")
            or shutil.which("chromium-browser")
            or pytest.fail("chromium is not on PATH")
        )
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", errors.append)
        yield page
        assert errors == []


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    site.run("demo")
    yield site
    site.stop()


def said(text, role="user"):
    return {"role": role, "content": text}


def test_search_opens_a_chat_where_another_process_s_message_arrives(site, page):
    page.goto(site.serve())
    expect(page.locator(".row").first).to_be_visible()
    page.keyboard.press("/")
    page.keyboard.type("friday")
    page.locator(".row", has=page.locator("mark"), has_text="Lyon").first.click()
    expect(page.locator("article.target")).to_contain_text("Friday", ignore_case=True)
    site.run("append", "demo-trip", lines=[said("From **another** process")])
    expect(page.locator("article .prose strong", has_text="another")).to_be_visible()


def test_a_call_is_pending_until_its_result_is_folded_into_it(site, page):
    page.goto(site.serve() + "#id=demo-trip")
    site.run(
        "append",
        "demo-trip",
        lines=[{"role": "assistant", "tool_calls": [{"id": "c", "name": "pay", "args": {}}]}],
    )
    call = page.locator("details.tool", has_text="pay")
    expect(call).to_contain_text("pending")
    site.run(
        "append", "demo-trip", lines=[{"role": "tool", "tool_call_id": "c", "content": "paid", "n": 2**70}]
    )
    expect(call).not_to_contain_text("pending")
    call.locator("summary").click()
    call.get_by_text("JSON").click()
    expect(call).to_contain_text(f'"n": {2**70}')
    expect(page.locator("article.summary")).to_be_visible()


def test_edits_to_the_files_show_and_so_does_damage(site, page):
    page.goto(site.serve() + "#id=demo-trip")
    expect(page.locator("article").first).to_be_visible()
    chat = site.data / "default/conversations/demo-trip"
    (chat / "session.json").write_text('{"title": "Edited by hand"}')
    expect(page.locator(".row[aria-current] strong")).to_have_text("Edited by hand")
    (chat / "amendments.jsonl").write_text('{"seq":1,"op":"retract","from":2,"to":2}\n')
    (chat / "drafts").mkdir()
    (chat / "drafts/reply.jsonl").write_text('{"seq":1,"text":"Half a"}\n')
    lines = (chat / "messages.jsonl").read_text().splitlines(keepends=True)
    (chat / "messages.jsonl").write_text("".join([*lines[:2], "{torn\n", *lines[2:]]))
    expect(page.locator("article.retracted + .damage")).to_contain_text("messages.jsonl:3")
    expect(page.locator("article.draft")).to_contain_text("Half a")
    expect(page.locator(".row[aria-current]")).to_contain_text("damaged")


def test_markup_stays_text_everywhere(site, page):
    site.run("new", "--id", MARKUP, "--title", MARKUP, "--user", MARKUP)
    call = {"role": MARKUP, "content": MARKUP, "tool_calls": [{"id": "c", "name": MARKUP, "args": MARKUP}]}
    site.run(
        "append",
        MARKUP,
        lines=[call, {"role": "tool", "tool_call_id": "c", "content": MARKUP}, {"odd": MARKUP}],
    )
    url, requests = site.serve(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url + "#text=picture")
    page.locator(".row").first.click()
    page.locator("button.raw").first.click()
    expect(page.locator("article .prose").first).to_contain_text("<script>document.title")
    expect(page.locator("article .prose strong")).to_have_text("strong")
    assert page.locator("main, #list").locator("script, img, iframe, style, b, [onerror]").count() == 0
    links = page.locator(".prose a").evaluate_all("links => links.map((link) => link.href)")
    assert links == ["http://127.0.0.1/taken.png"] and page.title() != "taken"
    assert all(request.startswith(url) for request in requests)
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>x</b>'")


def test_a_request_without_the_token_is_refused_and_a_bookmark_outlives_a_restart(site, page):
    old = site.serve()
    assert page.goto(f"http://127.0.0.1:{site.port}/").status == 401
    expect(page.locator("body")).not_to_contain_text("Lyon")
    page.goto(site.serve())
    expect(page.locator(".row").first).to_be_visible()
    page.goto(old + "#id=demo-trip&view=traces", wait_until="commit")
    expect(page.locator(".trace", has_text="error 529")).to_be_visible()


def test_scrolling_pages_in_more_chats_and_older_messages(site, page):
    site.run("import", "-", lines=[{"messages": [said(f"chat {number}")]} for number in range(130)])
    site.run("append", "demo-trip", lines=[[said(f"line {number}.") for number in range(1000)]])
    page.goto(site.serve() + "#id=demo-trip")
    expect(page.get_by_text("line 999.", exact=True).last).to_be_in_viewport()
    assert page.locator("article").count() < 200 and page.locator(".row").count() < 100
    for scrolled, wanted in [("#list", ".row:has-text('chat 0')"), (".scroll", "article.summary")]:
        for _ in range(200):
            if page.locator(wanted).count():
                break
            page.locator(scrolled).evaluate("(one) => (one.scrollTop = one.id ? one.scrollHeight : 0)")
            page.wait_for_timeout(50)
        expect(page.locator(wanted)).to_have_count(1)
    assert page.locator("article").count() < 400


def test_the_keys_reach_every_tab_and_the_other_views_show_their_data(site, page):
    url = site.serve()
    page.goto(url)
    expect(page.locator(".row").first).to_be_visible()
    page.keyboard.press("j")
    expect(page.locator(".row").first).to_have_attribute("aria-current", "page")
    page.goto(url + "#id=demo-trip")
    expect(page.locator(".tree a")).to_have_count(2)
    page.keyboard.press("3")
    expect(page.locator(".todos")).to_contain_text("Book a hotel")
    before = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.keyboard.press("t")
    expect(page.locator("body")).not_to_have_css("background-color", before)
    page.get_by_text("Usage").click()
    expect(page.locator(".chart").first).to_contain_text("822 → 127")
    page.get_by_label("Whose chats").select_option("scout")
    expect(page.locator("section", has_text="Uncertain replies")).to_contain_text("On Monday.")
    page.locator(".row", has_text="#release").click()
    expect(page.locator("article").first).to_contain_text("frozen")
