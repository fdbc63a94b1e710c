# The C++ toolchain knows where these headers and libraries are: see scripts/bazel.sh.

load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "benchmark",
    linkopts = ["-lbenchmark"],
)

cc_library(
    name = "boost",
    linkopts = ["-pthread"],
)

cc_library(
    name = "boost_context",
    linkopts = ["-lboost_context"],
)

cc_library(name = "cli11")

cc_library(
    name = "crypto",
    linkopts = ["-lcrypto"],
)

# Headers alone: NVRTC and the driver are opened on first use.
cc_library(
    name = "cuda_headers",
    linkopts = ["-ldl"],
)

cc_library(
    name = "curl",
    linkopts = ["-lcurl"],
)

cc_library(
    name = "fmt",
    linkopts = ["-lfmt"],
)

cc_library(
    name = "gtest_main",
    testonly = True,
    linkopts = ["-lgtest_main"],
    deps = [":gtest"],
)

cc_library(
    name = "gtest",
    testonly = True,
    linkopts = [
        "-lgmock",
        "-lgtest",
        "-pthread",
    ],
)

cc_library(
    name = "hiredis",
    linkopts = ["-lhiredis"],
)

cc_library(name = "json")

cc_library(
    name = "libzip",
    linkopts = ["-lzip"],
)

cc_library(
    name = "prometheus",
    linkopts = ["-lprometheus-cpp-core"],
)

cc_library(
    name = "spdlog",
    defines = [
        "SPDLOG_COMPILED_LIB",
        "SPDLOG_FMT_EXTERNAL",
        "SPDLOG_SHARED_LIB",
    ],
    linkopts = ["-lspdlog"],
    deps = [":fmt"],
)

cc_library(
    name = "sqlite",
    linkopts = ["-lsqlite3"],
)

cc_library(
    name = "tls",
    linkopts = ["-lssl"],
    deps = [":crypto"],
)

# libtorch registers its operators as it loads, so it must stay even if no symbol refers to it.
# PyPI's build of it exports a std::filesystem of its own, which crashes code that finds it first.
cc_library(
    name = "torch",
    linkopts = ["-Wl,--push-state,--no-as-needed,-lstdc++,-ltorch,-ltorch_cpu,-lc10,--pop-state"],
)

cc_library(
    name = "zstd",
    linkopts = ["-lzstd"],
)
