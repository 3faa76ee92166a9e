"""OpenCode. Its models are written provider/model, and the first part chooses the API."""

import json
from collections.abc import Iterator

from kanban_docker.agents import steps
from kanban_docker.agents.preset import ANTHROPIC, OPENAI, OPENROUTER, AgentJob, Invocation, Preset, Provider

_DEFAULT_MODEL = "anthropic/claude-sonnet-5-5"
_BOARD_TIMEOUT = 65_000  # Milliseconds. The relay waits for a minute while the dispatcher restarts.
_USUAL_WINDOW, _LONGEST_REPLY = 128_000, 32_000  # Tokens
_PROVIDERS = {"anthropic": ANTHROPIC, "openai": OPENAI, "openrouter": OPENROUTER}
_ANY_OTHER = OPENAI._replace(api="chat")


def _split(model: str | None) -> tuple[str, str]:
    """A model of no known provider keeps its whole name, and is asked through the API that all servers speak."""
    model = model or _DEFAULT_MODEL
    prefix, _, rest = model.partition("/")
    return (prefix, rest) if rest and prefix in _PROVIDERS else ("board", model)


def provider(model: str | None) -> Provider:
    return _PROVIDERS.get(_split(model)[0], _ANY_OTHER)


def invoke(job: AgentJob) -> Invocation:
    # Without a title it asks the model for one.
    words = ["/opt/opencode/bin/opencode", "run", "--format=json", "--auto", "--title=card"]
    prepare = [
        'mkdir -p "$HOME/.config/opencode"',
        'chmod a-w "$HOME/.config/opencode"',  # If it can write there, it goes to npm for a package to put there.
        'export KANBAN_WORKSPACE="$PWD"',
    ]
    return Invocation(
        prepare,
        words,
        [*words, "--continue"],
        {
            "OPENCODE_CONFIG": f"{job.inputs}/opencode.json",
            "OPENCODE_DB": f"{job.session}/opencode.db",
            # A repository's config and plugins could name another model host or drop the board's tools.
            "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
            "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
        },
        {"opencode.json": json.dumps(_settings(job), indent=2)},
    )


def _settings(job: AgentJob) -> dict[str, object]:
    name, model = _split(job.model)
    source = {
        "options": {"baseURL": f"{job.model_url}/v1", "apiKey": "{env:KANBAN_TOKEN}"},
        "models": {model: _model_settings(name, job.context_window)},
    }
    board = {"type": "remote", "url": job.mcp_url, "headers": {"Authorization": "Bearer {env:KANBAN_TOKEN}"}}
    denied = ["bash", "edit", "task"] if job.role == "orchestrator" else []
    denied += [] if job.web_tools else ["websearch", "codesearch"]
    return {
        "$schema": "https://opencode.ai/config.json",  # Or it tries to add the line to this read-only file.
        "model": f"{name}/{model}",
        "small_model": f"{name}/{model}",
        "enabled_providers": [name],
        "provider": {name: {**source, "npm": "@ai-sdk/openai-compatible"} if name == "board" else source},
        "mcp": {"kanban": {**board, "oauth": False, "timeout": _BOARD_TIMEOUT}},
        "permission": {"*": "allow", "question": "deny", **dict.fromkeys(denied, "deny")},
        # These went with the repository's config.
        "instructions": [f"{{env:KANBAN_WORKSPACE}}/{file}" for file in ("AGENTS.md", "CLAUDE.md")],
        "autoupdate": False,
        "share": "disabled",
        "snapshot": False,  # It would copy the workspace into HOME, which is memory.
    }


def _model_settings(provider_name: str, window: int | None) -> dict[str, object]:
    """OpenCode compacts a conversation in time only if it knows the model's size, which its own table may lack."""
    if not window and provider_name in _PROVIDERS:
        return {}
    window = window or _USUAL_WINDOW
    return {"limit": {"context": window, "output": min(_LONGEST_REPLY, window // 4)}}


def read_step(line: str) -> str | None:
    return steps.read(line, _describe)


def _describe(event: steps.Event) -> Iterator[str]:
    match event:
        case {"type": "text", "part": {"text": text}}:
            yield steps.said(text)
        case {"type": "tool_use", "part": {"tool": tool, "state": state}}:
            yield steps.called(tool.replace("kanban_kanban_", "kanban_"), state.get("input"))
            if state.get("error"):
                yield steps.failed(state["error"])
            elif status := state.get("metadata", {}).get("exit"):
                yield steps.failed(f"exit {status}: {state['output'][-400:]}")
        case {"type": "error", "error": error}:
            yield steps.failed(error.get("data", {}).get("message") or error["name"])


PRESET = Preset("opencode", provider, invoke, read_step)
