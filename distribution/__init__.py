"""Turns what Bazel built into an installed tree, the release archive and the wheel."""
