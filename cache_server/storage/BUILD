load("//bazel/private:cc.bzl", "stoker_cc_library")

package(default_visibility = [
    "//cache_server:__subpackages__",
    "//cli/serve:__pkg__",
    "//tests:__subpackages__",
])

stoker_cc_library(
    name = "storage",
    hdrs = ["storage.h"],
    deps = [
        "//artifact:digest",
        "//artifact/store:batch",
    ],
)

stoker_cc_library(
    name = "disk_storage",
    srcs = [
        "disk_storage.cc",
        "sqlite_index.cc",
    ],
    hdrs = [
        "disk_storage.h",
        "sqlite_index.h",
    ],
    deps = [
        ":storage",
        "//artifact:digest",
        "//artifact:error",
        "//artifact/store:batch",
        "//artifact/store:store_directory",
        "@stoker_deps//:sqlite",
    ],
)
