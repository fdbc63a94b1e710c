workspace(name = "stoker")

load("//bazel:repositories.bzl", "stoker_repositories")

stoker_repositories()
