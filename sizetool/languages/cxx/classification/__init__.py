"""Categories, call context and safety preconditions of a definition."""
