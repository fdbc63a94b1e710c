"""Stoker's repositories, for bzlmod."""

load(":repositories.bzl", "stoker_repositories")

repositories = module_extension(implementation = lambda _: stoker_repositories())
