"""`container:`, `compose:` and `watch --container`, through the user's own docker or podman command."""
