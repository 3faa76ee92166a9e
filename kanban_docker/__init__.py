"""A durable kanban board whose cards each run in a locked-down container."""

__version__ = "0.1.0"
