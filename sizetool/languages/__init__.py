"""The supported languages, each with its transformations."""
