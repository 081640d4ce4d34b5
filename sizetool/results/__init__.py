"""The public result records, and their one JSON codec."""
