"""What `--inject` does to a process that is already running."""
