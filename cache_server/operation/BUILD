load("//bazel/private:cc.bzl", "stoker_cc_library")
load("//bazel/private:embed.bzl", "stoker_embed")

package(default_visibility = [
    "//cache_server:__subpackages__",
    "//tests:__subpackages__",
])

stoker_embed(
    name = "page_files",
    files = {"page_head.html": "kPageHead"},
    namespace = "stoker::cache_server",
)

stoker_cc_library(
    name = "html",
    hdrs = ["html.h"],
    visibility = ["//cli/page:__pkg__"],
)

stoker_cc_library(
    name = "operation",
    srcs = glob(["*.cc"]),
    hdrs = glob(
        ["*.h"],
        exclude = ["html.h"],
    ),
    deps = [
        ":html",
        ":page_files",
        "//artifact:digest",
        "//artifact:error",
        "//artifact/fleet",
        "//artifact/store:batch",
        "//artifact/store:settings_text",
        "//cache_server/auth",
        "//cache_server/storage",
        "@stoker_deps//:json",
        "@stoker_deps//:prometheus",
        "@stoker_deps//:spdlog",
    ],
)
