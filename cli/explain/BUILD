load("//bazel/private:cc.bzl", "stoker_cc_library")

stoker_cc_library(
    name = "explain",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//cli:__pkg__"],
    deps = [
        "//artifact:bundle",
        "//artifact:json_text",
        "//artifact/store:batch",
        "//artifact/store:local_store",
        "//cli:bundle_facts",
        "//cli:command",
        "//client/cache",
        "//client/release:open_model",
        "//compiler",
        "@stoker_deps//:fmt",
        "@stoker_deps//:json",
    ],
)
