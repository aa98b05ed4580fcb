"""One run on several machines: splitting its plan, and merging its results."""
