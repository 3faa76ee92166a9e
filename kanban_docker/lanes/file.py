"""Reads lanes.toml without judging it. Cheap enough for any command."""

from pathlib import Path
from typing import Any
lazy import tomllib

from kanban_docker.errors import Invalid
from kanban_docker.home import lanes_file

LARGEST = 2**20


class LanesError(Invalid):
    def __init__(self, home: Path, *mistakes: str) -> None:
        super().__init__("\n".join(f"{lanes_file(home)}: {mistake}" for mistake in mistakes))


def read_text(home: Path) -> str:
    """The text of lanes.toml, which is empty if there is no such file."""
    try:
        if lanes_file(home).stat().st_size > LARGEST:
            raise LanesError(home, "the file is over 1 MiB. Move long scripts into an image.")
        return lanes_file(home).read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return ""
    except UnicodeDecodeError as error:
        raise LanesError(home, "the file is not UTF-8. Save it again as UTF-8.") from error
    except OSError as error:
        raise LanesError(home, f"cannot read it: {error.strerror}. Check its permissions.") from error


def parse(home: Path, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        cure = 'Text needs straight quotes, as in max_runtime = "30m", and each key may appear once.'
        if "twice" in str(error):
            cure = "Put its keys under the first heading of that name."
        if "\u00a0" in text:
            line = text.count("\n", 0, text.index("\u00a0")) + 1
            cure = f"Line {line} has a no-break space, as text from a web page may. Type a plain one. {cure}"
        raise LanesError(home, f"not valid TOML: {error}. {cure}") from error


def _lanes(home: Path) -> dict[str, Any]:
    return _lowered(_lowered(parse(home, read_text(home))).get("lanes"))


def _lowered(table: Any) -> dict[str, Any]:
    return {key.lower(): value for key, value in table.items()} if isinstance(table, dict) else {}


def lane_names(home: Path) -> list[str]:
    return list(_lanes(home))


def lane_value(home: Path, lane: str, key: str) -> Any:
    """A lane's key as it is written, or None."""
    return _lowered(_lanes(home).get(lane)).get(key)


def starter() -> str:
    return Path(__file__).with_name("starter.toml").read_text()


def write_starter(home: Path) -> bool:
    """Write the starter lanes.toml. Return False if there is one already."""
    try:
        with open(lanes_file(home), "x") as target:
            target.write(starter())
    except FileExistsError:
        return False
    return True
