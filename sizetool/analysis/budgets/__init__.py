"""Size budgets, and their evaluation against a build."""
