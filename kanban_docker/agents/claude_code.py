"""Claude Code."""

import json
import uuid
from collections.abc import Iterator

from kanban_docker.agents import steps
from kanban_docker.agents.preset import ANTHROPIC, RETRIES, AgentJob, Invocation, Preset

# The token that `claude setup-token` prints.
_SUBSCRIPTION = "CLAUDE_CODE_OAUTH_TOKEN"


def invoke(job: AgentJob) -> Invocation:
    board = {"type": "http", "url": job.mcp_url, "headers": {"Authorization": "Bearer ${KANBAN_TOKEN}"}}
    words = ["/opt/claude-code/bin/claude", "--print", "--output-format=stream-json", "--verbose"]
    words += ["--dangerously-skip-permissions", "--strict-mcp-config", f"--mcp-config={job.inputs}/mcp.json"]
    # A repository's settings could name another model host or deny the board's tools.
    # Leaving them out also leaves out its CLAUDE.md, which --add-dir brings back, and its skills, which a link does.
    words += ["--setting-sources=user", "--add-dir=.", f"--settings={job.inputs}/settings.json"]
    if job.model:
        words.append(f"--model={job.model}")
    if job.role == "orchestrator":
        words.append("--tools=Read,Glob,Grep,WebSearch")
    if not job.web_tools:
        words.append("--disallowed-tools=WebSearch")
    key = _SUBSCRIPTION if job.subscription else ANTHROPIC.key_variable
    prepare = [
        'mkdir -p "$KANBAN_SESSION/projects"',
        'keep "$HOME/.claude/projects" projects',
        'ln -s "$PWD/.claude/skills" "$HOME/.claude/skills"',
        f'export {key}="$KANBAN_TOKEN"',
    ]
    session_id = uuid.uuid5(uuid.NAMESPACE_OID, job.task_id)
    return Invocation(
        prepare,
        [*words, f"--session-id={session_id}"],
        [*words, f"--resume={session_id}"],
        {
            "ANTHROPIC_BASE_URL": job.model_url,
            "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": str(RETRIES),
            "ENABLE_TOOL_SEARCH": "false",  # Or the board's tools are hidden until searched for.
            "IS_SANDBOX": "1",  # A rootless engine's worker has uid 0, which it would otherwise refuse.
        },
        {
            "mcp.json": json.dumps({"mcpServers": {"kanban": board}}),
            # WebFetch goes through the egress proxy, but would first ask a host that no lane allows.
            "settings.json": json.dumps({"skipWebFetchPreflight": True}),
        },
    )


def read_step(line: str) -> str | None:
    return steps.read(line, _describe)


def _describe(event: steps.Event) -> Iterator[str]:
    match event:
        case {"type": "assistant", "error": _}:
            pass  # The result repeats it.
        case {"type": "assistant", "message": {"content": parts}}:
            yield from map(_describe_part, parts)
        case {"type": "user", "message": {"content": list(parts)}}:
            yield from (steps.failed(steps.text_of(part["content"])) for part in parts if part.get("is_error"))
        case {"type": "system", "subtype": "init", "mcp_servers": servers}:
            broken = (server for server in servers if server["status"] == "failed")
            yield from (steps.failed(f"cannot reach the tools of {server['name']}") for server in broken)
        case {"type": "system", "subtype": "api_retry"}:
            yield steps.failed(f"the model did not answer ({event.get('error_status') or 'no reply'}); trying again")
        case {"type": "result", "is_error": True}:
            yield steps.failed(event.get("result") or event.get("errors") or event["subtype"])


def _describe_part(part: steps.Event) -> str:
    if part["type"] in ("tool_use", "server_tool_use"):
        return steps.called(part["name"].removeprefix("mcp__kanban__"), part["input"])
    return steps.said(part.get("text", ""))


PRESET = Preset("claude-code", lambda _: ANTHROPIC._replace(subscription_variable=_SUBSCRIPTION), invoke, read_step)
