"""Stoker's repositories, for WORKSPACE files."""

load("//bazel/private:host.bzl", "host")
load("//bazel/private:third_party.bzl", "third_party")

# buildifier: disable=unnamed-macro
def stoker_repositories(register_toolchain = True):
    """Declares the repositories that Stoker needs. None of them downloads anything.

    Args:
      register_toolchain: Whether to register the default toolchain.
    """
    host(name = "stoker_host")
    third_party(name = "stoker_deps")
    if register_toolchain:
        native.register_toolchains(str(Label("//bazel:toolchain")))
