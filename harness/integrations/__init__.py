"""Checks that run inside the program under test."""
