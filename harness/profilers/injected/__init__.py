"""Files that run in the workload's own Python, 3.7 or later, with the standard library and memray alone."""
