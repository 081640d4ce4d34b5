"""The text edits that several transformations share."""
