workspace(name = "stoker")

load("//bazel:repositories.bzl", "stoker_repositories")
load("//bazel/private:third_party.bzl", "third_party")

stoker_repositories()

third_party(name = "stoker_deps")
