"""lanes.toml as typed values."""
