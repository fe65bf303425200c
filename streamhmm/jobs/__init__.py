"""What `score`, `train` and `check` do, callable from Python."""
