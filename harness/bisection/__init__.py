"""Which commit: the parts of `harness bisect`."""
