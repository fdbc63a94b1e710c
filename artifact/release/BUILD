load("//bazel/private:cc.bzl", "stoker_cc_library")

package(default_visibility = ["//:__subpackages__"])

stoker_cc_library(
    name = "release",
    srcs = [
        "reference.cc",
        "release.cc",
        "signed_release.cc",
    ],
    hdrs = [
        "reference.h",
        "release.h",
        "signed_release.h",
    ],
    deps = [
        "//artifact:architecture",
        "//artifact:digest",
        "//artifact:error",
        "//artifact:json_text",
        "//artifact/store:batch",
        "@stoker_deps//:json",
    ],
)

stoker_cc_library(
    name = "bundle_parts",
    srcs = ["bundle_parts.cc"],
    hdrs = ["bundle_parts.h"],
    deps = [
        ":release",
        "//artifact:bundle",
        "//artifact:bundle_in_pack",
        "//artifact:json_text",
        "@stoker_deps//:json",
    ],
)
