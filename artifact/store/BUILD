load("//bazel/private:cc.bzl", "stoker_cc_library")

package(default_visibility = [
    "//artifact/fleet:__pkg__",
    "//artifact/release:__pkg__",
    "//benchmarks:__subpackages__",
    "//cache_server:__subpackages__",
    "//cli:__subpackages__",
    "//client:__subpackages__",
    "//tests:__subpackages__",
])

stoker_cc_library(
    name = "batch",
    srcs = [
        "batch.cc",
        "blob_stream.cc",
        "entry.cc",
        "model_note.cc",
        "wire.cc",
    ],
    hdrs = [
        "batch.h",
        "blob_stream.h",
        "entry.h",
        "model_note.h",
        "namespace_name.h",
        "wire.h",
    ],
    linkopts = ["-pthread"],
    deps = [
        "//artifact:cache",
        "//artifact:compression",
        "//artifact:digest",
        "//artifact:error",
    ],
)

stoker_cc_library(
    name = "store_directory",
    srcs = [
        "store_directory.cc",
        "store_file.cc",
    ],
    hdrs = [
        "store_directory.h",
        "store_file.h",
    ],
    deps = [
        ":batch",
        "//artifact:digest",
        "//artifact:error",
    ],
)

stoker_cc_library(
    name = "local_releases",
    srcs = ["local_releases.cc"],
    hdrs = ["local_releases.h"],
    deps = [
        ":store_directory",
        "//artifact/release",
    ],
)

stoker_cc_library(
    name = "local_store",
    srcs = [
        "local_eviction.cc",
        "local_store.cc",
    ],
    hdrs = [
        "local_eviction.h",
        "local_store.h",
    ],
    implementation_deps = [":local_releases"],
    deps = [
        ":batch",
        ":store_directory",
        "//artifact:cache",
    ],
)

stoker_cc_library(
    name = "settings_text",
    srcs = ["settings_text.cc"],
    hdrs = ["settings_text.h"],
    deps = [
        ":store_directory",
        "//artifact:error",
        "@stoker_deps//:fmt",
    ],
)

stoker_cc_library(
    name = "authorities",
    srcs = ["authorities.cc"],
    hdrs = ["authorities.h"],
    implementation_deps = ["//artifact/host:environment"],
)

stoker_cc_library(
    name = "signing",
    srcs = ["signing.cc"],
    hdrs = ["signing.h"],
    deps = [
        ":batch",
        ":settings_text",
        "//artifact:error",
        "@stoker_deps//:crypto",
    ],
)
