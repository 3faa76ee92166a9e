"""A durable kanban board whose cards each run in a locked-down container."""

__version__ = "0.2.0"
