"""Renders result records as tables, Markdown and charts. The analysis happens elsewhere."""
