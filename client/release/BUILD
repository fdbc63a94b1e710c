load("//bazel/private:cc.bzl", "stoker_cc_library")

package(default_visibility = [
    "//benchmarks:__subpackages__",
    "//cli:__subpackages__",
    "//client:__subpackages__",
    "//tests:__subpackages__",
])

stoker_cc_library(
    name = "release",
    srcs = [
        "fetcher.cc",
        "gpus.cc",
        "large_file.cc",
        "local_space.cc",
        "local_weights.cc",
        "parallel.cc",
        "prewarm.cc",
        "registry.cc",
        "transfer.cc",
    ],
    hdrs = [
        "failure.h",
        "fetcher.h",
        "gpus.h",
        "large_file.h",
        "local_space.h",
        "local_weights.h",
        "parallel.h",
        "prewarm.h",
        "progress.h",
        "registry.h",
        "transfer.h",
    ],
    deps = [
        "//artifact:bundle",
        "//artifact/release",
        "//artifact/release:bundle_parts",
        "//artifact/store:local_releases",
        "//artifact/store:settings_text",
        "//client/cache",
        "//client/driver",
        "//client/runtime:core",
        "@stoker_deps//:fmt",
    ],
)

# Its users include LibTorch, and so should not be compiled again for a change to the above.
stoker_cc_library(
    name = "open_model",
    srcs = ["open_model.cc"],
    hdrs = ["open_model.h"],
    implementation_deps = [
        ":release",
        "//artifact/host:environment",
    ],
    deps = ["//artifact:bundle"],
)

stoker_cc_library(
    name = "push",
    srcs = [
        "archive.cc",
        "checkpoint.cc",
        "checkpoint.h",
        "push.cc",
    ],
    hdrs = [
        "archive.h",
        "push.h",
    ],
    deps = [
        ":release",
        "//artifact:compression",
        "//artifact:file",
        "//artifact:pt2_archive",
        "//client/runtime:core",
        "//client/runtime:safetensors",
    ],
)
