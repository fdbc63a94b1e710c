load("//bazel/private:cc.bzl", "stoker_cc_test")

stoker_cc_test(
    name = "coverage_test",
    size = "medium",
    srcs = ["coverage_test.cc"],
    copts = ["-g0"],  # It reads what is said of a model without debug information.
    linkstatic = True,
    deps = [
        "//artifact:bundle",
        "//compiler/capture/tracer:recorder",
        "//compiler/capture/tracer:sizes",
        "@stoker_deps//:torch",
    ],
)
