"""The order of the stages, for each command."""
