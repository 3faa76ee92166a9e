"""The channel through which workers reach the board."""
