load("//bazel/private:cc.bzl", "stoker_cc_library")

package(default_visibility = [
    "//benchmarks:__subpackages__",
    "//cache_server:__subpackages__",
    "//cli/serve:__pkg__",
    "//tests:__subpackages__",
])

stoker_cc_library(
    name = "storage",
    srcs = [
        "eviction.cc",
        "hot_cache.cc",
        "item.cc",
        "memory_file.cc",
        "memory_file.h",
        "pin_copies.cc",
        "pins.cc",
        "records.cc",
        "storage.cc",
    ],
    hdrs = [
        "eviction.h",
        "hot_cache.h",
        "index.h",
        "item.h",
        "object_store.h",
        "pin_copies.h",
        "pins.h",
        "records.h",
        "storage.h",
    ],
    deps = [
        "//artifact:digest",
        "//artifact:error",
        "//artifact/store:batch",
        "//artifact/store:settings_text",
        "//artifact/store:store_directory",
        "//cache_server:content",
    ],
)

stoker_cc_library(
    name = "backends",
    srcs = glob(
        [
            "file_objects.*",
            "redis_*",
            "s3_*",
            "sqlite*",
        ],
        exclude = [
            "redis_address.h",
            "s3_account.h",
        ],
    ) + [
        "backends.cc",
        "breaker.h",
        "pool.h",
    ],
    hdrs = [
        "backends.h",
        "redis_address.h",
        "s3_account.h",
    ],
    deps = [
        ":storage",
        "//artifact:error",
        "//artifact/host:environment",
        "//artifact/store:authorities",
        "//artifact/store:settings_text",
        "//artifact/store:store_directory",
        "@stoker_deps//:curl",
        "@stoker_deps//:hiredis",
        "@stoker_deps//:sqlite",
        "@stoker_deps//:tls",
    ],
)
