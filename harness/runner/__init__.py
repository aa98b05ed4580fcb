"""Starts workloads, waits for them and stops them."""
