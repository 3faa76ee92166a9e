"""The board and the graph in Chromium: finding a card, and keeping the reader's place."""

from playwright.sync_api import expect

from kanban_docker.board import lifecycle
from tests.support.dashboard import visit

PHONE = {"width": 360, "height": 700}
# Whether the chosen option of a menu has all the room that it needs
FITS = """menu => {
  const alone = menu.cloneNode(false);
  alone.append(menu.selectedOptions[0].cloneNode(true));
  menu.after(alone);
  Object.assign(alone.style, { position: "absolute", width: "max-content" });
  const fits = alone.offsetWidth <= menu.offsetWidth && menu.getBoundingClientRect().right <= innerWidth;
  alone.remove();
  return fits;
}"""


def test_search_ignores_case_and_accents_finds_archived_cards_and_ends_with_escape(page, served):
    for title in ("Миграция базы", "Écrire la doc", "כתיבת מדריך!"):
        served.add(lane="idle", title=title, tenant="shop")
    lifecycle.archive(served.board, archived := served.add(title="Put away"))
    page.set_viewport_size(PHONE)
    visit(page, served, "/")
    titles, search = page.locator(".tile .title"), page.get_by_label("Search")

    for typed, found in [("миграция", "Миграция базы"), ("ecrire", "Écrire la doc"), (archived, "Put away")]:
        search.fill(typed)
        expect(titles).to_have_text([found])
        expect(page.locator(".column:visible")).to_have_count(1)
        expect(titles).to_be_in_viewport()
    assert [menu.evaluate(FITS) for menu in page.locator("#filters select").all()] == [True] * 3

    search.press("Escape")
    expect(page.locator("#column-ready")).to_contain_text("Миграция")
    expect(search).to_have_value("")
    assert page.url == f"{served.url}/"
    assert titles.filter(has_text="מדריך").evaluate("title => getComputedStyle(title).direction") == "rtl"


def test_more_cards_appear_where_the_reader_is(page, served):
    with served.board.write():
        made = [served.add(lane="other", priority=1) for _ in range(30)]
    visit(page, served, "/?lane=other")
    last, more = page.locator(f"#tile-{made[19]}"), page.get_by_role("link", name="10 more")
    more.scroll_into_view_if_needed()
    place = last.bounding_box()
    more.click()
    expect(page.locator(".tile")).to_have_count(30)
    assert last.bounding_box() == place
    page.keyboard.press("j")
    expect(page.locator(f"#tile-{made[20]}")).to_be_focused()


def test_the_graph_opens_at_its_card_and_keeps_a_finished_chain(page, served):
    chain = []
    for step in range(12):
        chain.append(served.add(lane="idle", title=f"Step {step + 1}", parents=chain[-1:]))
    visit(page, served, f"/graph?card={chain[10]}")
    expect(page.locator(f"#node-{chain[10]} a")).to_be_in_viewport(ratio=1)
    lifecycle.complete(served.board, chain[0])
    expect(page.locator(f"#node-{chain[0]} .badge")).to_have_text("done")
    expect(page.locator(f"#node-{chain[10]} a")).to_be_in_viewport(ratio=1)

    page.goto(f"{served.url}/graph")
    with served.board.write():
        for card in chain[1:]:
            lifecycle.complete(served.board, card)
    expect(page.locator("#graph .badge")).to_have_text(["done"] * 12)
