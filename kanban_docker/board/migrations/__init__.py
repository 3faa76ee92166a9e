"""Numbered steps from one board format to the next. NNNN_name.sql turns format NNNN - 1 into NNNN.

A step changes tables and rows. schema.sql runs after the last one, and adds the indexes and triggers that are missing.
"""

from pathlib import Path


def after(version: int) -> list[str]:
    """The SQL of each step that a board of this format has yet to take, in order."""
    return [path.read_text() for path in sorted(Path(__file__).parent.glob("*.sql")) if int(path.name[:4]) > version]
