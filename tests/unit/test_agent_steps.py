"""The lines here were printed by the real programs, and trimmed."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kanban_docker.agents import PRESETS, hermes, steps

RECORDED = {
    "claude-code": {
        '{"type":"system","subtype":"init","mcp_servers":[{"name":"kanban","status":"connected"}]}': None,
        '{"type":"assistant","message":{"content":[{"type":"tool_use","name":"Bash","input":{"command":"echo oops; exit 3"}}]}}': '> Bash command="echo oops; exit 3"',
        r'{"type":"user","message":{"content":[{"type":"tool_result","content":"Exit code 3\noops","is_error":true}]}}': "error: Exit code 3 oops",
        '{"type":"assistant","message":{"content":[{"type":"tool_use","name":"mcp__kanban__kanban_show","input":{}}]}}': "> kanban_show",
        '{"type":"user","message":{"content":[{"type":"tool_result","content":[{"type":"text","text":"{}"}]}]}}': None,
        '{"type":"assistant","message":{"content":[{"type":"text","text":"All finished."}]}}': "All finished.",
        '{"type":"result","subtype":"success","is_error":false,"result":"All finished."}': None,
        '{"type":"system","subtype":"api_retry","attempt":1,"error_status":401}': "error: the model did not answer (401); trying again",
        '{"type":"result","subtype":"success","is_error":true,"result":"Failed to authenticate."}': "error: Failed to authenticate.",
    },
    "codex": {
        '{"type":"turn.started"}': None,
        "2027-01-08T11:35:06.858028Z ERROR codex_core::session: failed to record rollout items: thread 01a2 not found": None,
        '{"type":"item.started","item":{"type":"command_execution","command":"/bin/sh -lc ls","status":"in_progress"}}': "> shell /bin/sh -lc ls",
        '{"type":"item.completed","item":{"type":"command_execution","aggregated_output":"","exit_code":0,"status":"completed"}}': None,
        r'{"type":"item.completed","item":{"type":"command_execution","aggregated_output":"oops\n","exit_code":3,"status":"failed"}}': "error: exit 3: oops",
        '{"type":"item.started","item":{"type":"mcp_tool_call","tool":"kanban_comment","arguments":{"body":"x"},"error":null}}': '> kanban_comment body="x"',
        '{"type":"item.completed","item":{"type":"mcp_tool_call","result":{"content":[{"type":"text","text":"Leave task_id out."}]},"error":null,"status":"failed"}}': "error: Leave task_id out.",
        '{"type":"item.completed","item":{"type":"agent_message","text":"All finished."}}': "All finished.",
        '{"type":"error","message":"unexpected status 401 Unauthorized"}': "error: unexpected status 401 Unauthorized",
        '{"type":"turn.failed","error":{"message":"unexpected status 401 Unauthorized"}}': None,
    },
    "opencode": {
        '{"type":"step_start","part":{"type":"step-start"}}': None,
        r'{"type":"tool_use","part":{"tool":"bash","state":{"status":"completed","input":{"command":"exit 3"},"output":"oops\n","metadata":{"exit":3}}}}': '> bash command="exit 3"\nerror: exit 3: oops',
        '{"type":"tool_use","part":{"tool":"kanban_kanban_show","state":{"status":"completed","input":{},"output":"{}"}}}': "> kanban_show",
        '{"type":"tool_use","part":{"tool":"kanban_kanban_comment","state":{"status":"error","input":{"body":"x"},"error":"Leave task_id out."}}}': '> kanban_comment body="x"\nerror: Leave task_id out.',
        '{"type":"text","part":{"type":"text","text":"All finished."}}': "All finished.",
        '{"type":"error","error":{"name":"APIError","data":{"message":"scripted 401","statusCode":401}}}': "error: scripted 401",
    },
    "hermes": {
        r'{"type": "tool", "name": "terminal", "arguments": "{\"command\": \"echo oops; exit 3\"}"}': '> terminal command="echo oops; exit 3"',
        '{"type": "error", "text": "kanban_comment: Leave task_id out."}': "error: kanban_comment: Leave task_id out.",
        "All finished.": "All finished.",
        "session_id: 20270102_175750_c3ff86": None,
    },
}
CASES = [(agent, line, step) for agent, lines in RECORDED.items() for line, step in lines.items()]
EVENTS = [(agent, json.loads(line)) for agent, line, _ in CASES if line.startswith("{")]
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@pytest.mark.parametrize(("agent", "line", "step"), CASES)
def test_a_recorded_line_reads_as_a_step(agent, line, step):
    assert PRESETS[agent].read_step(line) == step


@pytest.mark.parametrize("agent", PRESETS)
@pytest.mark.parametrize(
    "line", ["  a warning", '{"type": "cut sho', "42", '{"a": 1}', "[" * 100_000], ids=lambda line: line[:12]
)
def test_a_line_that_is_no_event_is_kept(agent, line):
    assert PRESETS[agent].read_step(line) == line


def test_a_long_call_is_cut_to_one_short_line():
    line = json.dumps({"type": "tool", "name": "write_file", "arguments": "a\n" * 10_000})
    step = PRESETS["hermes"].read_step(line)
    assert len(step) <= 300
    assert "\n" not in step


def damaged(data, value):
    """The value, with one part of it swapped for anything at all."""
    if not (isinstance(value, dict | list) and value and data.draw(st.integers(0, 4))):
        return data.draw(ANY_JSON)
    copy = value.copy()
    key = data.draw(st.sampled_from(list(copy) if isinstance(copy, dict) else range(len(copy))))
    copy[key] = damaged(data, copy[key])
    return copy


@pytest.mark.parametrize("agent", PRESETS)
@given(data=st.data(), text=st.text())
def test_no_line_raises(agent, data, text):
    event = data.draw(st.sampled_from([event for name, event in EVENTS if name == agent]))
    for line in (text, json.dumps(damaged(data, event))):
        (PRESETS[agent].read_step(line) or "").encode()


def test_a_log_reads_as_turns_with_calls_in_a_row_together():
    log = "[kanban-docker: resumed]\nLooking.\n\nNow.\n> Bash ls\nerror: exit 1\n> Read a\nDone.\nerror: no model\n"
    turns = steps.turns(log)

    assert [turn.kind for turn in turns] == ["note", "speech", "calls", "speech", "error"]
    assert (turns[1].lines, turns[2].tools, turns[2].error_count) == (["Looking.", "", "Now."], ["Bash", "Read"], 1)


@given(st.lists(st.sampled_from(["> ", "error: ", "[kanban-docker: ", "\n", "\r", " ", "word"])).map("".join))
def test_what_an_agent_says_is_never_taken_for_a_call_an_error_or_a_note(text):
    assert {turn.kind for turn in steps.turns(steps.said(text))} <= {"speech"}


def test_only_instructions_and_skills_leave_a_hermes_profile(tmp_path):
    safe = ["SOUL.md", "skills/tidy/SKILL.md", "skills/tidy/scripts/auth.py"]
    private = [".env", "auth.json", "config.yaml", "memories/USER.md", "skills/.hub/lock.json"]
    private += [f"skills/tidy/{name}" for name in (".env", "prod.env", "config.yaml", "google_token.json", "a.pem")]
    for name in safe + private:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "skills/tidy/notes.md").symlink_to(tmp_path / ".env")
    (tmp_path / "skills/linked").symlink_to(tmp_path / "memories")
    assert hermes.profile_files(tmp_path) == [Path(name) for name in safe]
