"""CAMPAIGN=long runs the campaigns at their full size, and the slow variants that CI has no time for."""

import os

import pytest

IS_LONG = os.environ.get("CAMPAIGN") == "long"
AGENTS = ("claude-code", "codex", "opencode", "hermes")


def only_long(*values):
    """A test's parameters that CI leaves out."""
    return pytest.param(*values, marks=pytest.mark.long)


def each_agent(*in_ci):
    """Run a test with each agent. If some are named, CI runs only those."""
    return pytest.mark.parametrize("agent", [each if each in (in_ci or AGENTS) else only_long(each) for each in AGENTS])
