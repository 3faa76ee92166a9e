"""What can be told from a model's name."""

import re

# No braces or dollar signs: agents expand those in their settings.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:/@+\[\]-]{0,199}")
_SEARCHES = re.compile(r":online|@preset|[-/]search|deep-?research|\bsonar\b|\bcompound\b", re.IGNORECASE)


def is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def searches_web(name: str) -> bool:
    return bool(_SEARCHES.search(name))
