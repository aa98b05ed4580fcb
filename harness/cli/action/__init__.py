"""The steps of action.yml. Private: inputs arrive as INPUT_* variables, never as code."""
