"""Reads the files of other tools into recordings."""
