"""Checks and times Stoker on a GPU host. docs/gpu-kit.md is its manual."""
