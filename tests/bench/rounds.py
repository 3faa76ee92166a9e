"""The tokens that each agent sends over three review rounds, beside the released version.

The scripted model reads each of the project's files that its conversation does not hold, makes one edit, and
finishes. A token is four bytes of JSON. The cache is simulated: OpenAI's holds any start of an earlier request, and
the others hold a start only where a request marked it with `cache_control`.
"""

import hashlib
import itertools
import json
from functools import partial
from pathlib import Path

import tomlkit

from tests.bench.measuring import folder, scaled
from tests.support.campaign import AGENTS
from tests.support.engine import connect
from tests.support.model_server import ModelServer, Shell, Tool
from tests.support.released import Released, unpack
from tests.support.repos import Repo

_FILES, _LINES = 12, 150  # About 2,000 tokens each


def run():
    with folder() as released:
        unpack(released)
        for agent in AGENTS[: scaled(len(AGENTS))]:
            both = [_three_rounds(source, agent) for source in (Path(__file__).parents[2], released)]
            rows = {
                "calls": [sum(map(len, rounds)) for rounds in both],
                "tokens not cached": [_tokens(itertools.chain(*rounds))[0] for rounds in both],
                "tokens cached": [_tokens(itertools.chain(*rounds))[1] for rounds in both],
                "tokens not cached, if each review outlasts the cache": [
                    sum(_tokens(requests)[0] for requests in rounds) for rounds in both
                ],
            }
            for what, (ours, theirs) in rows.items():
                yield f"Three rounds with {agent}: {what}", ours, theirs, "released"


def _three_rounds(source, agent):
    """Each round's requests."""
    with folder() as path, ModelServer() as model, connect() as engine:
        repo = Repo(path / "shop", {f"part{number}.py": _module(number) for number in range(_FILES)})
        kanban = Released(source, path / "home")
        kanban.env |= {"MODEL_KEY": "made-up-model-key", "KANBAN_BUILD_NETWORK": "host"}
        for tag in (tag for image in engine.images.list("kanban-docker-tools") for tag in image.tags):
            kanban.env["KANBAN_TOOLS_IMAGE"] = tag  # Made by scripts/make-agent-images where no registry answers.
        lane = {"agent": agent, "model_url": model.url, "model_key": "MODEL_KEY", "repo": str(repo.path)}
        (kanban.home / "lanes.toml").write_text(tomlkit.dumps({"lanes": {"coder": {**lane, "reviewer": "human"}}}))
        card, rounds = kanban.create("coder", "Round the prices in the shop."), []
        for number in range(3):
            reading = [partial(_read_if_unseen, file) for file in range(_FILES)]
            finish = Tool("kanban_complete", {"summary": f"round {number}"})
            model.script("", *reading, Shell(f"echo '# round {number}' >> part0.py"), finish)
            if number:
                kanban.run("review", "request-changes", card, "Round half to even, and say so in a comment.")
            before = len(model.requests)
            kanban.run("serve", "--until-idle")
            rounds.append(model.requests[before:])
            assert repo.show(f"kanban/{card}", "part0.py").endswith(f"# round {number}"), kanban.run("show", card)
        return rounds


def _module(number):
    lines = (f"def price_{number}_{line}(amount): return amount * {line} + {number}\n" for line in range(_LINES))
    return "".join(lines)


def _read_if_unseen(number, request):
    return None if f"def price_{number}_0(" in "".join(request.results) else Shell(f"cat part{number}.py")


def _tokens(requests):
    """How many tokens of the requests a provider would not find in its cache, and how many it would."""
    cache, sent, cached = set(), 0, 0
    for request in requests:
        digest, length, found, starts = hashlib.sha256(), 0, 0, set()
        for block in _blocks(request):
            text = json.dumps({key: value for key, value in block.items() if key != "cache_control"}, sort_keys=True)
            digest.update(text.encode())
            length += len(text)
            found = length if digest.digest() in cache else found
            if "cache_control" in block or request.path.endswith("/responses"):
                starts.add(digest.digest())
        cache |= starts
        sent, cached = sent + length, cached + found
    return (sent - cached) // 4, cached // 4


def _blocks(request):
    """What the model reads, in order, and in one spelling where an API has two."""
    yield from request.body.get("tools") or ()
    system = request.body.get("system") or request.body.get("instructions")
    for turn in [{"content": system}, *request.turns]:
        yield {key: value for key, value in turn.items() if key not in ("content", "id", "status")}
        content = turn.get("content") or []
        yield from [{"type": "text", "text": content}] if isinstance(content, str) else content
