"""Tools that see inside a process: who allocated its memory, and who keeps it."""
