load("//bazel/private:cc.bzl", "stoker_cc_test")

# One file, because torch::nn takes long to compile.
stoker_cc_test(
    name = "jit_test",
    size = "medium",
    srcs = ["jit_test.cc"],
    copts = ["-g1"],
    linkstatic = True,
    deps = [
        "//client/jit",
        "@stoker_deps//:torch",
    ],
)
