"""The compile, archive and link steps that produce one binary."""
