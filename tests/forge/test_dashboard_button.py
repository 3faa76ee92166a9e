"""The dashboard's way to do what `pr` does."""

from tests.support.dashboard import signed_in
from tests.support.lanes import listen


def test_the_page_of_accepted_work_offers_its_pull_request_and_then_links_to_it(operator, configure, repo, shop):
    repo.git("fetch", "-q", "origin")
    configure(base="origin/main", reviewer="human")
    card = operator.add("touch new", "coder")
    _, url = listen(operator)
    operator.wait_status(card, "blocked")
    with signed_in(operator, url) as client:
        assert client.post(f"/cards/{card}/pr", json={}).status_code == 409
        operator.run("review", "approve", card)
        assert f'action="/cards/{card}/pr"' in client.get(f"/cards/{card}").text
        client.post(f"/cards/{card}/pr", json={}).raise_for_status()
        [pull] = shop.pulls
        assert f'href="{pull.url}"' in client.get(f"/cards/{card}").text
