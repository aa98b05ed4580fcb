"""The program behind an `http:` client. It runs as a process of its own: `python -m harness.load ORDER.json`."""
