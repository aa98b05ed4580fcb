"""Turns a result into pages, a mail and CI summaries. Computes no verdict."""
