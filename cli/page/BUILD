load("//bazel/private:cc.bzl", "stoker_cc_library")
load("//bazel/private:embed.bzl", "stoker_embed")

stoker_embed(
    name = "page_files",
    files = {"page_head.html": "kBundlePageHead"},
    namespace = "stoker::cli",
)

stoker_cc_library(
    name = "page",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//cli:__pkg__"],
    deps = [
        ":page_files",
        "//artifact:bundle",
        "//artifact/store:settings_text",
        "//cache_server/operation:html",
        "//cli:bundle_facts",
        "//cli:named_sizes",
        "@stoker_deps//:fmt",
    ],
)
