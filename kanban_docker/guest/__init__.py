"""Programs that are mounted into containers. Standard library only."""
