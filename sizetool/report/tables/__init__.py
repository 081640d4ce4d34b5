"""The tables of each command, as terminal text, CSV or Markdown."""
