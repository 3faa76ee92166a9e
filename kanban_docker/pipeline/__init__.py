"""From a worker's verdict to landed work: saving, checks, reviews and landing."""
