"""A landing that conflicts, resolved by a real agent against a scripted model."""

from tests.support.model_server import Shell, Tool

COMPLETE = Tool("kanban_complete", {"summary": "all done"})
RESOLVE = r"git merge main; cat app.txt; printf 'one\ntwo and three\n' > app.txt; git commit -qam 'Join the two'"


def test_an_agent_resolves_a_conflict_and_its_reviewer_sees_only_the_resolution(kanban, model, repo):
    kanban.configure(coder=model.lane("claude-code", repo=str(repo.path), reviewer="human"))
    model.script("ADD-TWO", Shell("echo two >> app.txt; echo notes > notes.txt"), COMPLETE)
    model.script("ADD-TWO", Shell(RESOLVE), COMPLETE)
    card = kanban.add("Please ADD-TWO to app.txt", "coder")
    kanban.drain()
    kanban.run("review", "approve", card)
    base = repo.commit({"app.txt": "one\nthree\n", "other.txt": "from the base\n"})
    assert "app.txt" in kanban.refused("land", card)
    kanban.drain()

    assert "git merge main" in model.requests[-1].prompt
    assert any("<<<<<<<" in "".join(request.results) for request in model.requests)
    assert (kanban.whole(card).stage, repo.tip("main")) == ("awaiting_review", base)
    new = kanban.run("diff", card, "--since-review").stdout
    assert ("-<<<<<<<" in new, "notes.txt" in new, "other.txt" in new) == (True, False, False)

    kanban.run("review", "approve", card)
    kanban.run("land", card)
    assert (repo.show("main", "app.txt"), repo.tip("main^")) == ("one\ntwo and three", base)
    assert {"notes.txt", "other.txt"} < set(repo.files("main"))
