"""Code cards: a private clone each, and the way that commits travel back to the source repository."""
