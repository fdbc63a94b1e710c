"""Stoker's repositories, for bzlmod."""

load(":repositories.bzl", "stoker_repositories")

def _repositories_impl(_):
    stoker_repositories(register_toolchain = False)

repositories = module_extension(implementation = _repositories_impl)
