"""Runs as one-shot jobs on a Docker Swarm, with no disk in common with the board."""
