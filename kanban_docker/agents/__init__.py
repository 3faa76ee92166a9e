"""The agents that a lane can name. To add one, write its file here, its Dockerfile in images/, and list it below."""

from kanban_docker.agents import claude_code, codex, hermes, opencode
from kanban_docker.agents.preset import Preset

PRESETS: dict[str, Preset] = {
    preset.name: preset for preset in (claude_code.PRESET, codex.PRESET, opencode.PRESET, hermes.PRESET)
}
