"""Where signals come from, other than the process tree itself."""
