"""A run's folder, read and written."""
