"""Turns a YAML file into a validated, expanded plan."""
