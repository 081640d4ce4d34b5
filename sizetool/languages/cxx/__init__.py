"""C and C++ as a language: definitions, categories, edits and patches."""
