load("//bazel/private:cc.bzl", "stoker_cc_library")

package(default_visibility = [
    "//benchmarks:__subpackages__",
    "//cli:__subpackages__",
    "//client:__subpackages__",
    "//tests:__subpackages__",
])

stoker_cc_library(
    name = "cache",
    srcs = [
        "layered_cache.cc",
        "open_cache.cc",
        "trust.cc",
    ],
    hdrs = [
        "layered_cache.h",
        "open_cache.h",
        "trust.h",
    ],
    deps = [
        ":server_client",
        "//artifact:cache",
        "//artifact/host:environment",
        "//artifact/store:local_store",
        "//artifact/store:settings_text",
        "//artifact/store:signing",
    ],
)

stoker_cc_library(
    name = "server_client",
    srcs = [
        "http_client.cc",
        "server_client.cc",
        "server_url.cc",
    ],
    hdrs = [
        "http_client.h",
        "server_client.h",
        "server_url.h",
    ],
    deps = [
        "//artifact:digest",
        "//artifact:error",
        "//artifact/host:environment",
        "//artifact/store:authorities",
        "//artifact/store:batch",
        "//artifact/store:settings_text",
        "//artifact/store:store_directory",
        "@stoker_deps//:curl",
    ],
)
