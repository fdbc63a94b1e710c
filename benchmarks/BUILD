load("//bazel/private:cc.bzl", "stoker_cc_binary")

stoker_cc_binary(
    name = "libidle_driver.so",
    srcs = [
        "idle_driver.cc",
        "//client/simulator:libstoker_sim.so",
    ],
    linkopts = ["-Wl,--no-as-needed"],
    linkshared = True,
    deps = ["//client/driver:simulator_api"],
)

stoker_cc_binary(
    name = "host_cost",
    testonly = True,
    srcs = ["host_cost.cc"],
    data = [":libidle_driver.so"],
    env = {"STOKER_SIMULATOR": "$(rootpath :libidle_driver.so)"},
    deps = [
        "//client/driver",
        "//client/runtime",
        "//tests/client/runtime:bundle_builder",
        "@stoker_deps//:benchmark",
        "@stoker_deps//:torch",
    ],
)

stoker_cc_binary(
    name = "arena",
    srcs = ["arena.cc"],
    deps = [
        "//artifact:bundle",
        "//client/runtime:core",
        "@stoker_deps//:fmt",
    ],
)
