"""Which test keeps memory: the work behind the pytest plugin."""
