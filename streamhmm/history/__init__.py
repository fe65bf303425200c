"""What happened, by stream and time, in one SQLite file. The page and the report show it."""
