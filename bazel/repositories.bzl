"""Stoker's repositories, for WORKSPACE files."""

load("//bazel/private:host_repository.bzl", "host_repository")
load("//bazel/private:installation_repository.bzl", "installation_repository")
load("//bazel/private:runtime_repository.bzl", "runtime_repository")

# buildifier: disable=unnamed-macro
def stoker_repositories(
        python = "",
        python_target = None,
        python_deps = [],
        libtorch = None,
        register_toolchain = True):
    """Declares the repositories that Stoker needs.

    Args:
      python: An interpreter's path, absolute or from the workspace's root.
      python_target: An interpreter that Bazel provides, in place of `python`.
      python_deps: Packages for every model, such as @pypi//torch.
      libtorch: Any file at the top of the LibTorch to run models with. By default it is Python's.
      register_toolchain: Whether to register the default toolchain.
    """
    if python and python_target:
        fail("Set `python` or `python_target`, not both.")
    installation_repository(name = "stoker_installation")
    host_repository(
        name = "stoker_host",
        python = python,
        python_deps = python_deps,
        python_target = python_target,
    )
    runtime_repository(name = "stoker_runtime", libtorch = libtorch)
    if register_toolchain:
        native.register_toolchains(str(Label("//bazel:toolchain")))
