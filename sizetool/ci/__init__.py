"""CI integration: the GitHub Action, its API client, and summaries of a check."""
