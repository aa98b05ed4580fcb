"""Sends a finished run elsewhere."""
