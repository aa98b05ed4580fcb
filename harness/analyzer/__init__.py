"""Arrays in, verdicts out. Touches no file."""
