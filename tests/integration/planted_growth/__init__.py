"""Property test of `check`: it never passes planted growth, and it passes every neutral change."""
