"""Says why a process grows."""
