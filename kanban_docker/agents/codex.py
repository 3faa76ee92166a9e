"""Codex."""

import json
import re
import shlex
from collections.abc import Iterator

from kanban_docker.agents import steps
from kanban_docker.agents.preset import OPENAI, RETRIES, AgentJob, Invocation, Preset

# These call OpenAI's other services, or wait for a dead model without end.
_OFF = ("apps", "plugins", "image_generation", "enable_request_compression", "unbounded_connection_retries")
_OFF_FOR_ORCHESTRATORS = ("shell_tool", "unified_exec")
_MODELS_THAT_CANNOT_EDIT = "/opt/codex/orchestrator-models.json"  # Made by images/codex/Dockerfile.
# Each thread's file is named for its start and its id. The oldest is the agent's own; the latest may be a subagent's.
_FIND_THREAD = 'set -- "$KANBAN_SESSION"/sessions/*/*/*/rollout-*; thread=${1##*T??-??-??-}'
_OWN_LOG = re.compile(r"\d{4}-\S+Z +ERROR (.*)")
_HARMLESS = "failed to record rollout items: thread"  # As it exits, about a command that was still running


def invoke(job: AgentJob) -> Invocation:
    # Without --trust, a repository's .codex folder is not read, so it cannot change the model or the tools.
    words = ["/opt/codex/bin/codex", "exec", "--json", "--skip-git-repo-check"]
    if job.role == "orchestrator":
        words.append("--sandbox=read-only")
    else:
        words.append("--dangerously-bypass-approvals-and-sandbox")  # Its own sandbox cannot start inside ours.
    prepare = [
        'export CODEX_HOME="$HOME/.codex"',
        'mkdir -p "$KANBAN_SESSION/sessions"',
        'keep "$CODEX_HOME/sessions" sessions',
        f'cat {shlex.quote(job.inputs)}/codex.toml >"$CODEX_HOME/config.toml"',
    ]
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in _settings(job).items())
    resume = ["sh", "-c", f'{_FIND_THREAD}; exec {shlex.join(words)} resume "${{thread%%.*}}" -']
    return Invocation(prepare, [*words, "-"], resume, {}, {"codex.toml": "".join(lines)})


def _settings(job: AgentJob) -> dict[str, object]:
    features = _OFF + _OFF_FOR_ORCHESTRATORS if job.role == "orchestrator" else _OFF
    return {
        **({"model": job.model} if job.model else {}),
        **({"model_catalog_json": _MODELS_THAT_CANNOT_EDIT} if job.role == "orchestrator" else {}),
        "model_provider": "board",
        "model_providers.board.name": "board",
        "model_providers.board.base_url": f"{job.model_url}/v1",
        "model_providers.board.env_key": "KANBAN_TOKEN",
        "model_providers.board.wire_api": "responses",
        "model_providers.board.supports_standalone_web_search": job.web_tools,  # Newer models have no other search.
        "model_providers.board.request_max_retries": 0,  # The two counts multiply.
        "model_providers.board.stream_max_retries": RETRIES,
        "mcp_servers.kanban.url": job.mcp_url,
        "mcp_servers.kanban.bearer_token_env_var": "KANBAN_TOKEN",
        "mcp_servers.kanban.required": True,
        "mcp_servers.kanban.default_tools_approval_mode": "approve",
        "mcp_servers.kanban.omit_tools_from": ["deferred", "code_mode"],  # Or the model must search for them.
        "approval_policy": "never",
        "agents.enabled": job.role != "orchestrator",
        "web_search": "live" if job.web_tools else "disabled",
        "analytics.enabled": False,
        "feedback.enabled": False,
        "check_for_update_on_startup": False,
        **{f"features.{name}": False for name in features},
    }


def read_step(line: str) -> str | None:
    if logged := _OWN_LOG.match(line):
        return None if _HARMLESS in line else steps.failed(logged[1])
    return steps.read(line, _describe)


def _describe(event: steps.Event) -> Iterator[str]:
    match event:
        case {"type": "error", "message": message}:  # A turn.failed that follows repeats it.
            yield steps.failed(message)
        case {"type": "item.started", "item": {"type": "command_execution", "command": command}}:
            yield steps.called("shell", command)
        case {"type": "item.started", "item": {"type": "mcp_tool_call", "tool": tool, "arguments": arguments}}:
            yield steps.called(tool, arguments)
        case {"type": "item.completed", "item": item}:
            yield from _describe_finished(item)


def _describe_finished(item: steps.Event) -> Iterator[str]:
    match item:
        case {"type": "agent_message", "text": text}:
            yield steps.said(text)
        case {"type": "file_change", "changes": changes}:
            yield steps.called("edit", " ".join(change["path"] for change in changes))
        case {"type": "web_search", "query": query}:
            yield steps.called("web_search", query)
        case {"type": "command_execution", "status": "failed"}:
            yield steps.failed(f"exit {item['exit_code']}: {item['aggregated_output'][-400:]}")
        case {"error": {"message": message}} | {"type": "error", "message": message}:
            yield steps.failed(message)
        case {"type": "mcp_tool_call", "status": "failed", "result": {"content": content}}:
            yield steps.failed(steps.text_of(content))


PRESET = Preset("codex", lambda _: OPENAI, invoke, read_step)
