load("//bazel/private:cc.bzl", "stoker_cc_library", "stoker_cc_test")

stoker_cc_library(
    name = "fixtures",
    testonly = True,
    srcs = ["fixtures.cc"],
    hdrs = ["fixtures.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//artifact:error",
        "//cache_server",
        "//client/cache:server_client",
        "//tests/artifact/store:fixtures",
    ],
)

stoker_cc_library(
    name = "bazel_messages",
    testonly = True,
    hdrs = ["bazel_messages.h"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//artifact:digest"],
)

stoker_cc_test(
    name = "server_test",
    size = "medium",
    srcs = [
        "access_test.cc",
        "api_test.cc",
        "bazel_test.cc",
        "http_test.cc",
        "settings_test.cc",
    ],
    deps = [
        ":bazel_messages",
        ":fixtures",
        "//artifact:compression",
        "//artifact:error",
        "//artifact:file",
        "//artifact/store:settings_text",
        "//cache_server/auth",
        "//cache_server/http:server",
        "//cli/serve",
        "//client/cache:server_client",
        "//tests/artifact/store:fixtures",
    ],
)

stoker_cc_test(
    name = "storage_test",
    srcs = ["storage_test.cc"],
    deps = [
        "//cache_server:entry_cache",
        "//cache_server/storage",
        "//cache_server/storage:backends",
        "//tests/artifact/store:fixtures",
    ],
)

stoker_cc_test(
    name = "power_cut_test",
    srcs = [
        "power_cut_test.cc",
        "release_power_cut_test.cc",
        "synced_files.cc",
        "synced_files.h",
    ],
    deps = [
        "//artifact:file",
        "//artifact/store:local_releases",
        "//artifact/store:local_store",
        "//cache_server:entry_cache",
        "//cache_server/releases",
        "//cache_server/storage",
        "//cache_server/storage:backends",
        "//tests/artifact/store:fixtures",
    ],
)
