package(default_visibility = ["//visibility:public"])

toolchain_type(name = "toolchain_type")

toolchain(
    name = "toolchain",
    toolchain = "@stoker_host//:tools",
    toolchain_type = ":toolchain_type",
)

# What `stoker run` needs beside `stoker` itself.
filegroup(
    name = "runtime",
    srcs = [
        "//cli/runner:stoker-runner",
        "//client/simulator:libstoker_sim.so",
    ],
)
