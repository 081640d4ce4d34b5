"""Runs child processes with timeouts, cancellation and signal handling."""
