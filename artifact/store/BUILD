load("//bazel/private:cc.bzl", "stoker_cc_library")

package(default_visibility = [
    "//cache_server:__subpackages__",
    "//client:__subpackages__",
    "//tests:__subpackages__",
])

stoker_cc_library(
    name = "batch",
    srcs = [
        "batch.cc",
        "entry.cc",
        "wire.cc",
        "wire.h",
    ],
    hdrs = [
        "batch.h",
        "entry.h",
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
    name = "local_store",
    srcs = ["local_store.cc"],
    hdrs = ["local_store.h"],
    deps = [
        ":batch",
        ":store_directory",
        "//artifact:cache",
    ],
)
