"""Hermes. It gets a fresh home for each run, with our plugin in the place of its own kanban tools."""

import json
import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kanban_docker.agents import steps
from kanban_docker.agents.preset import OPENROUTER, RETRIES, AgentJob, Invocation, Preset

_DEFAULT_MODEL = "anthropic/claude-sonnet-5"
_PLUGIN = "kanban-docker"
_PLUGIN_SOURCE = Path(__file__).parents[1] / "guest" / "hermes_plugin.py"
# Hermes takes a prompt only as an argument, so stdin is put there from inside its own process.
_START = (
    "import sys; "
    "sys.argv = ['hermes', *sys.argv[1:], '--query=' + sys.stdin.buffer.read().decode('utf-8', 'replace')]; "
    "from hermes_cli.main import main; sys.exit(main())"
)
_CHATTER = ("session_id: ", "↻ Resumed session ")
_KEY_HOLDERS = ("auth.", "config.", "credential", "secret", "id_rsa", "id_ed25519", "id_ecdsa")
_KEY_SUFFIXES = (".env", ".key", ".pem", ".p12", "token.json", "tokens.json", "credentials.json", "secret.json")


def invoke(job: AgentJob) -> Invocation:
    toolsets = ["kanban", "skills", "todo"] + ([] if job.role == "orchestrator" else ["terminal", "file"])
    # -I, or a module in the workspace could stand in for one of Hermes's.
    words = ["/opt/hermes/venv/bin/python3", "-I", "-u", "-c", _START, "--cli", "chat", "-Q", "--yolo"]
    words.append(f"--toolsets={','.join([*toolsets, 'web'] if job.web_tools else toolsets)}")
    inputs, plugin = shlex.quote(job.inputs), f'"$HERMES_HOME/plugins/{_PLUGIN}"'
    script = ['export HERMES_HOME="$HOME/.hermes"', f"mkdir -p {plugin}"]
    if job.role == "reviewer":  # Its reminder to give a verdict names one that a reviewer does not have.
        script.append("export HERMES_KANBAN_STOP_NUDGE=0")
    if job.profile:
        script += [f'cp -R {shlex.quote(job.profile)}/. "$HERMES_HOME"', 'chmod -R u+w "$HERMES_HOME"']
        words += [f"--skills={skill}" for skill in job.skills]
    script += [
        f'cat {inputs}/hermes.yaml >"$HERMES_HOME/config.yaml"',
        f"cp {inputs}/hermes_plugin.py {plugin}/__init__.py",
        f"echo 'name: {_PLUGIN}' >{plugin}/plugin.yaml",
        'keep "$HERMES_HOME/state.db" state.db',
    ]
    files = {"hermes.yaml": json.dumps(_settings(job), indent=2), "hermes_plugin.py": _PLUGIN_SOURCE.read_text("utf-8")}
    return Invocation(script, words, [*words, "--continue", "--no-restore-cwd"], {"KANBAN_MCP_URL": job.mcp_url}, files)


def _settings(job: AgentJob) -> dict[str, object]:
    return {
        "model": {
            "provider": "custom",
            "default": job.model or _DEFAULT_MODEL,
            "base_url": f"{job.model_url}/v1",
            "api_key": "${KANBAN_TOKEN}",
            "api_mode": "chat_completions",
        },
        # The lane's time limit and token budget end a run, not a count of turns.
        "agent": {"api_max_retries": RETRIES + 1, "max_turns": 10_000},
        "plugins": {"enabled": [_PLUGIN], "entries": {_PLUGIN: {"allow_tool_override": True}}},
        "security": {"tirith_enabled": False, "allow_lazy_installs": False},
        "model_catalog": {"enabled": False},
        # Its home goes with the container, so tokens spent on titles, memories or new skills would be lost.
        "auxiliary": {"title_generation": {"enabled": False}},
        "memory": {"nudge_interval": 0},
        "skills": {"creation_nudge_interval": 0},
    }


def profile_files(profile: Path) -> list[Path]:
    """The instructions and skills in a profile, relative to it: no links, and nothing named like a store of keys."""
    found = [profile / "SOUL.md"]
    if not (profile / "skills").is_symlink():
        for folder, subfolders, names in os.walk(profile / "skills"):
            subfolders[:] = [name for name in subfolders if not name.startswith(".")]
            found += [Path(folder, name) for name in names if not _may_hold_keys(name.lower())]
    return sorted(path.relative_to(profile) for path in found if path.is_file() and not path.is_symlink())


def _may_hold_keys(name: str) -> bool:
    is_prose_or_code = name.endswith((".md", ".py", ".sh", ".js"))
    return (
        name.startswith(".") or name.endswith(_KEY_SUFFIXES) or (name.startswith(_KEY_HOLDERS) and not is_prose_or_code)
    )


def read_step(line: str) -> str | None:
    return None if not line.strip() or line.startswith(_CHATTER) else steps.read(line, _describe)


def _describe(event: steps.Event) -> Iterator[str]:
    """The events are those that the plugin prints."""
    match event:
        case {"type": "tool", "name": name, "arguments": arguments}:
            with suppress(ValueError):
                arguments = json.loads(arguments)
            yield steps.called(name, arguments)
        case {"type": "error", "text": text}:
            yield steps.failed(text)
        case _:
            yield steps.said(event["text"])


PRESET = Preset("hermes", lambda _: OPENROUTER, invoke, read_step)
