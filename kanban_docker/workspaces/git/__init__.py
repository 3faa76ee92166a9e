"""Git for code cards: the store, a private clone for each card, saving its work, and landing it."""
