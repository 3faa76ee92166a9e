"""The reconcile pass, and the life of a run from claim to ending."""
