"""A real agent's conversation and the box that steers it, in real Chromium."""

from playwright.sync_api import expect

from tests.support.dashboard import chromium, sign_in
from tests.support.lanes import listen
from tests.support.model_server import Say, Shell, Silence
from tests.support.rounds import COMPLETE
from tests.support.waiting import wait_for

MARKUP = "<img src=x onerror=alert(1)>"


def test_steps_appear_with_their_calls_folded_and_a_steer_shows_as_delivered(kanban, model):
    expect.set_options(timeout=60_000)
    kanban.configure(coder=model.lane("codex"))
    calls = Shell(f"echo '{MARKUP}'; exit 3"), Shell("true")
    model.script("", *calls, Silence(), COMPLETE, Say(f"It is green. {MARKUP}"))
    card = kanban.add("Paint the shed", "coder")
    url = listen(kanban)[1]
    with chromium() as browser:
        page = browser.new_page()
        page.set_default_timeout(60_000)
        sign_in(page, kanban)
        page.goto(f"{url}/cards/{card}")
        folded = page.locator("#conversation .calls").first
        expect(folded.locator("summary")).to_contain_text("2 tool calls")
        expect(folded.get_by_text(MARKUP)).to_be_hidden()
        folded.locator("summary").click()

        wait_for(lambda: model.requests[2:])
        page.get_by_label("Steer").fill("Make it green.")
        page.get_by_role("button", name="Steer").click()
        expect(page.locator("#output")).to_contain_text("delivered")
        expect(page.locator("#state")).to_have_text("done")
        expect(page.locator("#conversation")).to_contain_text(f"It is green. {MARKUP}")
        expect(folded.get_by_text(MARKUP)).to_be_visible()  # It has stayed open through the page's updates.
        assert page.locator("main img, #steer").count() == 0

    assert "Make it green." in model.requests[-1].prompt
