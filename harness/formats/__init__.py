"""Recordings and results on disk: our own, and other tools'."""
