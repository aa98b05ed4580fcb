"""Measures a process tree."""
