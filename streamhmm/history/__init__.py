"""What happened, by stream and time, in bounded memory. The page and the report show it."""
