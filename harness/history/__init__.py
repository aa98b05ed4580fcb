"""Earlier runs, in SQLite."""
