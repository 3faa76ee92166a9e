"""Mistakes in lanes.toml, and `lanes add`."""

import pytest

from kanban_docker.lanes import loader
from kanban_docker.lanes.file import LanesError
from kanban_docker.lanes.model import Config

LANE = '[lanes.a]\nimage = "x"\n'
MISTAKES = [
    (LANE + "comand = 'x'", "lanes.a.comand", "Did you mean 'command'?"),
    (LANE + "max-running = 2", "lanes.a.max-running", "Did you mean 'max_running'?"),
    ("[lane.a]", "lane", "Did you mean 'lanes'?"),
    ("[dispatcher]\nclaim_tll = 1", "dispatcher.claim_tll", "Did you mean 'claim_ttl'?"),
    (LANE + "max_runtime = 30m", "line 3", "straight quotes"),
    (LANE + "cpus =\u00a02", "Line 3", "no-break space"),
    (LANE + "max_runtime = 'soon'", "lanes.a.max_runtime", "30m"),
    (LANE + "memory = 512", "lanes.a.memory", "Give a unit"),
    (LANE + "max_running = '2'", "lanes.a.max_running", "without quotes"),
    (LANE + "secrets = 'KEY'", "lanes.a.secrets", "must be a list"),
    (LANE + "on_success = 'done'", "lanes.a.on_success", "'complete'"),
    (LANE + "build = '.'", "lanes.a", "Keep one"),
    (LANE + "runtime = 'process'", "lanes.a", "image has no effect"),
    (LANE + "runtime = 'swarm'\nmounts = ['/srv:/data']", "lanes.a", "nodes do not have this machine's folders"),
    (
        LANE + "runtime = 'swarm'\nservices.db = { image = 'x', port = 1 }",
        "lanes.a",
        "a Swarm cannot put one container",
    ),
    ("[lanes.a]\nruntime = 'process'\ncheck = 'make test'", "lanes.a", 'Use agent = "hermes"'),
    (LANE + "workspace_roots = []", "lanes.a.workspace_roots", "belongs under [dispatcher]"),
    (LANE + "runtime = 'swarm'\nconstraints = ['disk = ssd']", "lanes.a.constraints", "node.labels.disk == ssd"),
    (LANE + "constraints = ['node.role == worker']", "lanes.a", "constraints has no effect"),
    (LANE + "may_assign = ['aa']", "lanes.a.may_assign", "Did you mean 'a'?"),
    (LANE + "env = { KANBAN_TOKEN = 'x' }", "lanes.a.env.KANBAN_TOKEN", "set by the board"),
    (LANE + "[lanes.A]", "lanes", "appears twice"),
    ("[lanes.a]\nruntime = 'proces'", "lanes.a.runtime", "Did you mean 'process'?"),
    ("[lanes.a]", "lanes.a", "nothing to run"),
    ("[lanes]\nimage = 'x'", "lanes.image", "[lanes.NAME]"),
    ("[[lanes]]\nimage = 'x'", "lanes", "[lanes.NAME]"),
    ("[lanes.'my lane']\nimage = 'x'", "my lane", "not a lane name"),
]


@pytest.mark.parametrize(("text", "place", "cure"), MISTAKES)
def test_a_mistake_names_the_file_the_key_and_the_cure(tmp_path, text, place, cure):
    (tmp_path / "lanes.toml").write_text(text)
    with pytest.raises(LanesError) as caught:
        loader.load(tmp_path)

    assert all(part in str(caught.value) for part in (f"{tmp_path}/lanes.toml", place, cure)), caught.value


def test_a_secret_pasted_for_its_name_is_not_repeated(tmp_path):
    with pytest.raises(LanesError, match="only the name") as caught:
        loader.from_text(tmp_path, LANE + "secrets = ['KEY=hunter2']")

    assert "hunter2" not in str(caught.value)


def test_a_broken_edit_keeps_the_last_good_lanes(operator):
    operator.write_lanes(LANE)
    live = loader.LiveConfig(operator.home)
    (operator.home / "lanes.toml").write_text(LANE, encoding="utf-16")

    assert live.refresh()
    assert (list(live.current.lanes), "not UTF-8" in live.error) == (["a"], True)


@pytest.mark.parametrize(
    "before", [b"# mine\n[lanes.a] # too\nimage = 'x'", b"\xef\xbb\xbf# mine\r\n[lanes.a]\r\nimage = 'x'\r\n"]
)
def test_add_keeps_every_byte_the_link_and_the_mode(operator, tmp_path, before):
    (real := tmp_path / "dotfile.toml").write_bytes(before)
    real.chmod(0o640)
    (operator.home / "lanes.toml").symlink_to(real)
    command = ["sh", "-c", "printf \"\x1b[1m%s\\n\" 'é'\nexit"]
    operator.run("lanes", "add", "Tests", "--memory", "512m", "--secret", "KEY", "--", *command)

    after, added = real.read_bytes(), operator.json("lanes")[1]
    assert (after.startswith(before), real.stat().st_mode & 0o777) == (True, 0o640)
    assert after.count(b"\r\n") in (0, after.count(b"\n"))
    assert [added[key] for key in ("name", "command", "memory", "secrets")] == ["tests", command, 2**29, ["KEY"]]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["A", "--image", "x"], "already"),
        (["a ", "--image", "x"], "already"),
        (["b"], "nothing to run"),
        (["b.c", "--image", "x"], "not a lane name"),
        (["b", "--image", "x", "--memory", "lots"], "not a size"),
        (["b", "--command", "\udcff"], "lanes.b.command"),
    ],
)
def test_a_refused_add_changes_nothing(operator, words, message):
    operator.write_lanes(LANE)

    assert message in operator.refused("lanes", "add", *words)
    assert [path.read_text() for path in operator.home.glob("*lanes*")] == [LANE]


def test_adds_at_the_same_moment_are_all_kept(operator):
    adding = [operator.start("lanes", "add", name, "--runtime", "pull") for name in "abcdef"]

    assert [process.wait(60) for process in adding] == [0] * 6
    assert sorted(loader.load(operator.home).lanes) == [*"abcdef", "script"]


@pytest.mark.parametrize(("name", "lanes"), [("coder", ["script", "coder"]), ("script", ["script"])])
def test_add_needs_no_init(operator, name, lanes):
    model = ["--model-url", "https://models.example.com/v1", "--model-key", "INHOUSE_KEY"]
    operator.run("lanes", "add", name, "--agent", "codex", *model)

    found = operator.json("lanes")
    assert [lane["name"] for lane in found] == lanes
    assert [found[-1]["model_url"], found[-1]["model_key"]] == model[1::2]


def test_init_writes_lanes_that_load_and_never_overwrites(operator):
    operator.run("init")
    assert loader.load(operator.home).lanes["script"].on_success == "complete"

    operator.write_lanes(LANE)
    assert "kept as it was" in operator.run("init").stdout
    assert (operator.home / "lanes.toml").read_text() == LANE


@pytest.mark.parametrize("further", [{"base": "release"}, {"workdir": "docs"}, {"auto_land": True}, {"auto_pr": True}])
def test_by_default_no_lane_delivers_further_through_another(further):
    plain = {"command": "true", "repo": "/srv/shop"}
    config = Config.model_validate({"lanes": {"plain": plain, "further": plain | further}})
    assert config.assignable_by(config.lanes["plain"]) == ["plain"]
    assert "further" in config.assignable_by(config.lanes["further"])
