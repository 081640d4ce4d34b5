"""Small utilities with no knowledge of binaries or builds."""
