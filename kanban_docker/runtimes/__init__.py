"""The ways to run a worker, behind one protocol."""
