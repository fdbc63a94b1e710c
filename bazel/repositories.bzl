"""Stoker's repositories, for WORKSPACE files."""

load("//bazel/private:third_party.bzl", "third_party")

# buildifier: disable=unnamed-macro
def stoker_repositories():
    """Declares the repositories that Stoker needs. None of them downloads anything."""
    third_party(name = "stoker_deps")
