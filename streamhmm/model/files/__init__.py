"""Model files: TOML or JSON, with the same keys."""
