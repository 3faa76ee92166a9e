"""Delivering cards through pull requests on GitHub."""
