"""Defines a holder that kinds.py imports."""

SESSIONS = {}
