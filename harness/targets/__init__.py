"""Where a command runs, and how it is started, followed and stopped there."""
