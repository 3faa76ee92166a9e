"""What the board must know of an agent's program in order to run it."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

Api = Literal["messages", "responses", "chat"]
Role = Literal["worker", "reviewer", "orchestrator"]
RETRIES = 2  # Few, because the board retries whole runs and knows better when to.


class Provider(NamedTuple):
    api: Api
    url: str  # With its version, as in https://host/v1. Add /messages, /responses or /chat/completions.
    key_variable: str
    subscription_variable: str | None = None  # Holds a long-lived token that may stand in for the key


ANTHROPIC = Provider("messages", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY")
OPENAI = Provider("responses", "https://api.openai.com/v1", "OPENAI_API_KEY")
OPENROUTER = Provider("chat", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY")


class AgentJob(NamedTuple):
    """Addresses and paths are as the container sees them."""

    task_id: str
    role: Role
    model: str | None  # None asks for the default.
    model_url: str
    api_url: str
    context_window: int | None = None
    web_tools: bool = False
    skills: Sequence[str] = ()
    inputs: str = "/kanban/in"
    session: str = "/kanban/out/session"
    profile: str | None = None  # A folder with what `hermes.profile_files` lists.
    subscription: bool = False  # The proxy holds a subscription token, not a key.

    @property
    def mcp_url(self) -> str:
        return f"{self.api_url}/mcp"


class Invocation(NamedTuple):
    """How guest/agent.sh runs a program. Both commands read their prompt from stdin, which then ends."""

    prepare: list[str]  # Lines for sh. They point the program's session files into $KANBAN_SESSION, as with `keep`.
    start: list[str]
    resume: list[str]  # Continues the conversation that is in $KANBAN_SESSION
    env: dict[str, str]
    files: dict[str, str]  # By plain name, for the inputs folder.


class Preset(NamedTuple):
    name: str
    provider: Callable[[str | None], Provider]  # Given the lane's model.
    invoke: Callable[[AgentJob], Invocation]
    read_step: Callable[[str], str | None]
