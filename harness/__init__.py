"""Memory-growth tests for CI."""
