"""The database of sizes by commit."""
