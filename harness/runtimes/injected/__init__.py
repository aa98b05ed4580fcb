"""Files that run in the workload's own Node or Python (3.7 or later), with its standard library alone."""
