"""Our CLI stands in for `hermes kanban`: the same flags, JSON keys and card states."""

import random
from collections import Counter

import pytest
import typer

from kanban_docker.board import cards
from kanban_docker.cli.main import app
from tests.support.hermes import PROFILE, Hermes, QuickCli
from tests.support.operator import Operator

VERBS = """
    init boards create list show assign reassign link unlink claim heartbeat comment attach attachments complete block
    unblock promote reclaim archive tail watch log runs context stats assignees diagnostics dispatch gc ls diag
"""
# Goal mode, triage, projects, chats and workflow keys are features of Hermes's models.
LEFT_OUT = {"--goal", "--goal-max-turns", "--triage", "--project", "--session", "--workflow-template-id", "--step-key"}


def grammar_gaps(name, theirs, command):
    options = {flag: param for param in command.params for flag in param.opts if flag.startswith("-")}
    for flag, shape in theirs["flags"].items():
        if flag in LEFT_OUT:
            continue
        if flag not in options:
            yield f"{name} lacks {flag}"
        # `archive --rm A B` reads the same whether the ids belong to the flag or to the verb.
        elif options[flag].is_flag == shape["takes_value"] and (name, flag) != ("archive", "--rm"):
            yield f"{name} {flag} differs in taking a value"
        elif missing := set(shape["choices"]) - set(options[flag].type_descriptor.choices or shape["choices"]):
            yield f"{name} {flag} lacks {missing}"
    if (arguments := [param.name for param in command.params if param not in options.values()]) != theirs[
        "positionals"
    ]:
        yield f"{name} takes {arguments}, not {theirs['positionals']}"
    for verb, inner in theirs["verbs"].items():
        if child := command.get_command(typer.Context(command), verb):
            yield from grammar_gaps(f"{name} {verb}".strip(), inner, child)
        else:
            yield f"{name} lacks the verb {verb}"


def test_each_shared_verb_takes_the_arguments_and_flags_of_hermes_own_parser(hermes):
    theirs = hermes.ask("grammar")
    theirs["verbs"] = {verb: theirs["verbs"][verb] for verb in VERBS.split()}
    assert list(grammar_gaps("", theirs, typer.main.get_command(app))) == []


def key_paths(value, prefix=""):
    if isinstance(value, list):
        return {path for item in value for path in key_paths(item, f"{prefix}[]")}
    if isinstance(value, dict):
        return {
            path for key, item in value.items() for path in (f"{prefix}.{key}", *key_paths(item, f"{prefix}.{key}"))
        }
    return set()


def test_our_json_has_every_key_of_hermes(operator, hermes, ours):
    operator.configure(local={"runtime": "process", "command": ["true"]})
    done = hermes.create("--assignee", PROFILE)
    stranded, held = hermes.create("--assignee", PROFILE, "--parent", done), hermes.create()
    hermes.create("--assignee", "local")
    hermes.run("comment", done, "hello")
    hermes.run("attach", done, __file__)
    hermes.run("claim", done)
    hermes.run("complete", done, "--summary", "fine", "--metadata", '{"n": 1}')
    hermes.run("block", held)
    for table in ("tasks", "task_events"):
        hermes.ask("sql", f"UPDATE {table} SET created_at = created_at - 3600")
    commands = [
        ["boards", "list"],
        ["list"],
        ["show", done],
        ["runs", done],
        ["attachments", done],
        ["stats"],
        ["assignees"],
        ["diagnostics", "--task", stranded],
        ["promote", held, "--dry-run"],
        ["dispatch", "--dry-run"],
        ["create", "new"],
    ]
    verbs = hermes.ask("grammar")["verbs"]
    with_json = {verb for verb in VERBS.split() if "--json" in verbs[verb]["flags"]}
    assert with_json - {words[0] for words in commands} == {"ls", "diag"}

    missing = {}
    for words in commands:
        wanted = key_paths(hermes.json(*words))
        assert wanted, words
        missing[words[0]] = sorted(wanted - key_paths(ours.json(*words)))
    assert {verb: keys for verb, keys in missing.items() if keys} == {}


class Commands:
    """Makes commands at random, sensible or not. An int stands for the card that was made in that place."""

    def __init__(self, seed):
        self._chance = random.Random(seed)
        self._blocks = Counter()

    def next(self, states):
        pick = self._chance.choice
        live = [place for place, state in enumerate(states) if state["status"] not in ("done", "archived")]
        lane = pick(["sh", "SH", PROFILE, "nobody"])
        if len(live) < 4:
            parents = self._chance.sample(range(len(states)), min(len(states), pick([0, 0, 1, 2])))
            extras = pick([[], ["--priority", "3"], ["--tenant", "acme"], ["--idempotency-key", pick("abc")]])
            return ["create", f"card {len(states)}", "--assignee", lane, *extras, *flags("--parent", parents)]
        card, other = (pick(pick([live, live, live, range(len(states))])) for _ in range(2))
        parent = pick(states[card]["parents"] or [other])
        # Reassigning a card to its own lane with --reclaim is a listed difference.
        reclaim = [] if states[card]["assignee"] == lane.lower() else ["--reclaim"]
        return pick(
            [
                ["assign", card, pick([lane, "none"])],
                ["reassign", card, lane, *pick([[], reclaim])],
                ["link", other, card],
                ["unlink", parent, card],
                ["claim", card],
                ["claim", card, "--ttl", "600"],
                ["heartbeat", card],
                ["reclaim", card],
                ["comment", card, "a", "remark"],
                ["complete", card, *pick([[], ["--result", "ok"], ["--summary", "fine"], [other] * (other != card)])],
                ["block", card, "why", *self._new_cause(card)],
                ["block", card, "--kind", "dependency"],
                ["unblock", card],
                ["promote", card, *pick([[], ["--force"], ["--dry-run"]])],
                pick([["archive", card], ["unblock", card]]),
            ]
        )

    def _new_cause(self, card):
        """Two blocks in a row for one cause are a listed difference."""
        return ["--kind", ["needs_input", "capability", "transient"][self._blocks[card] % 3]]

    def succeeded(self, words):
        if words[0] == "block":
            self._blocks[words[1]] += "dependency" not in words


def flags(flag, values):
    return [word for value in values for word in (flag, value)]


def give(cli, ids, words):
    """Return whether the command was accepted."""
    typed = [ids[word] if isinstance(word, int) else word for word in words]
    if words[0] != "create":
        return cli.run(*typed, status=None).status == 0
    if (made := cli.json(*typed)["id"]) not in ids:
        ids.append(made)
    return True


def told(history):
    return "\n".join(f"{words} {'accepted' if accepted else 'refused'} by Hermes" for words, accepted in history)


def states(listed, ids, links):
    by_id = {card["id"]: card for card in listed}
    return [
        {
            **{key: by_id[card][key] for key in ("title", "status", "assignee", "priority", "tenant", "result")},
            **{key: bool(by_id[card][key]) for key in ("started_at", "completed_at")},
            "parents": sorted(ids.index(parent) for parent, child in links if child == card),
        }
        for card in ids
    ]


def test_one_generated_sequence_gives_the_same_card_states(tmp_path):
    links = "SELECT parent_id, child_id FROM task_links"
    commands, their_ids, our_ids, expected, history = Commands(seed=1), [], [], [], []
    with (
        Hermes(tmp_path / "theirs") as hermes,
        Operator(tmp_path / "ours") as operator,
        QuickCli(operator.home) as ours,
    ):
        for _ in range(300):
            words = commands.next(expected)
            history.append((words, accepted := give(hermes, their_ids, words)))
            assert give(ours, our_ids, words) == accepted, told(history)
            if accepted:
                commands.succeeded(words)
            # Hermes makes some promotions only when someone looks, so look with `list`.
            expected = states(hermes.json("list", "--archived"), their_ids, hermes.ask("sql", links))
            listed = [card.to_json() for card in cards.search(operator.board, archived=True)]
            assert states(listed, our_ids, operator.board.rows(links)) == expected, told(history)

        for theirs, mine in zip(their_ids, our_ids, strict=True):
            assert [(run["outcome"], run["profile"]) for run in hermes.json("runs", theirs)] == [
                (run.outcome, run.profile) for run in operator.runs(mine)
            ]
    assert len({words[0] for words, accepted in history if accepted}) == 14, "every verb should have taken effect"
    assert len({words[0] for words, accepted in history if not accepted}) >= 9, "most should have been refused too"


@pytest.mark.parametrize("ender", ["hermes", "ours"])
def test_a_card_can_be_claimed_by_hand_again_with_no_dispatcher_running(request, ours, ender):
    card = ours.create()
    ours.run("claim", card)
    request.getfixturevalue(ender).run("reclaim", card)
    ours.run("claim", card)
    assert [run["outcome"] for run in ours.json("runs", card)] == ["reclaimed", None]


def test_difference_a_card_created_as_blocked_stays_blocked(hermes, ours):
    theirs, mine = (side.create("--initial-status", "blocked") for side in (hermes, ours))
    hermes.run("list")
    assert (hermes.status(theirs), hermes.status(mine)) == ("ready", "blocked")


def test_difference_a_second_block_is_not_a_loop(hermes, ours):
    def blocked_twice(side):
        card = side.create()
        for verb in ("block", "unblock", "block"):
            side.run(verb, card)
        return side.status(card)

    assert (blocked_twice(hermes), blocked_twice(ours)) == ("triage", "blocked")


@pytest.mark.parametrize("limit", ["0", "-5"])
def test_difference_a_time_limit_must_be_above_zero(hermes, ours, limit):
    words = ("create", "a card", f"--max-runtime={limit}")
    assert [side.run(*words, status=None).status for side in (hermes, ours)] == [0, 2]


def test_difference_a_long_body_reaches_the_worker_whole(hermes, ours):
    card = hermes.create("--body", body := "word " * 10_000 + "end")
    assert [body in side.run("context", card).stdout for side in (hermes, ours)] == [False, True]


def test_difference_a_refused_block_leaves_no_comment(hermes, ours):
    def comments_left(side):
        side.run("complete", card := side.create())
        side.run("block", card, "too late", status=1)
        return len(side.json("show", card)["comments"])

    assert (comments_left(hermes), comments_left(ours)) == (1, 0)


def test_difference_any_new_link_sends_a_forced_card_back_to_its_open_parents(hermes, ours):
    def after_linking(side):
        finished, child = side.create(), side.create("--parent", side.create())
        side.run("complete", finished)
        side.run("promote", child, "--force")
        side.run("link", finished, child)
        return side.status(child)

    assert (after_linking(hermes), after_linking(ours)) == ("ready", "todo")


def test_difference_a_board_with_a_running_card_cannot_be_removed(hermes, ours):
    ours.run("boards", "create", "shop", "--switch")
    ours.run("claim", ours.create())
    assert [side.run("boards", "rm", "shop", status=None).status for side in (ours, hermes)] == [1, 0]


def test_difference_completing_a_card_keeps_its_scratch_folder(hermes, ours):
    def is_kept(side):
        side.run("claim", card := side.create())
        side.run("complete", card)
        return (hermes.home / "kanban" / "workspaces" / card).exists()

    assert (is_kept(hermes), is_kept(ours)) == (False, True)
