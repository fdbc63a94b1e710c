load("//bazel/private:cc.bzl", "stoker_cc_test")

stoker_cc_test(
    name = "graph_test",
    srcs = ["simplify_test.cc"],
    deps = ["//compiler/graph"],
)
