load("//bazel/private:cc.bzl", "stoker_cc_binary")

stoker_cc_binary(
    name = "print_tables",
    srcs = ["print_tables.cc"],
    deps = [
        "//compiler/capture:operator_effects",
        "//compiler/lowering",
        "@stoker_deps//:fmt",
    ],
)
