"""The workflows that commands and Python users share."""
