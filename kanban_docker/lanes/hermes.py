"""The Hermes installation that shares a home with us, if there is one."""

import os
from pathlib import Path

lazy import yaml


def installation(home: Path) -> Path | None:
    """The folder with the config and profiles of the Hermes that uses this home's boards."""
    candidates = [home]
    if (shared := os.environ.get("HERMES_KANBAN_HOME")) and Path(shared).expanduser().resolve() == home:
        own = Path(os.environ.get("HERMES_HOME") or "~/.hermes").expanduser()
        candidates.append(own.parent.parent if own.parent.name == "profiles" else own)
    marks = ["config.yaml", "profiles", "SOUL.md"]
    # `hermes kanban init` leaves only these two. The lock alone proves nothing: our Hermes workers leave it too.
    if (home / "kanban.db.init.lock").exists():
        marks.append("logs")
    return next((root for mark in marks for root in candidates if (root / mark).exists()), None)


def profiles(home: Path) -> set[str]:
    """The assignees whose cards Hermes starts itself."""
    root = installation(home)
    return {"default", *(path.name for path in root.glob("profiles/*") if path.is_dir())} if root else set()


def name_clash(lane: str) -> str:
    return (
        f"Hermes has a profile named '{lane}', so both programs would claim its cards. Rename the lane, "
        f"for instance to [lanes.{lane}-box], and assign its cards to that name."
    )


def cautions(home: Path) -> list[str]:
    """Settings of that Hermes which also act on our cards."""
    config_file = (installation(home) or home) / "config.yaml"
    try:
        settings = (
            dict((yaml.safe_load(config_file.read_bytes()) or {}).get("kanban") or {}) if config_file.exists() else {}
        )
    except OSError, yaml.YAMLError, AttributeError, TypeError, ValueError:
        return [f"Cannot read {config_file}, so Hermes's kanban settings were not checked."]
    found = []
    if settings.get("auto_decompose", True):
        found.append(
            "auto_decompose is on. A card that is blocked twice through Hermes goes to triage, where Hermes hands "
            f"its work and its folder to profiles on the host. Set kanban.auto_decompose: false in {config_file}."
        )
    if limit := settings.get("max_in_progress"):
        found.append(f"Hermes counts our running cards against its max_in_progress of {limit}. Raise it to make room.")
    return found
