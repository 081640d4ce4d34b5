"""Pure functions of snapshots."""
