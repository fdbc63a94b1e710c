load("//bazel/private:cc.bzl", "stoker_cc_binary", "stoker_cc_library")
load("//bazel/private:embed.bzl", "stoker_embed")

stoker_embed(
    name = "prelude",
    files = {
        "cuda_on_host.cuh": "kCudaOnHost",
        "host_abi.h": "kHostAbi",
    },
    namespace = "stoker::client::simulator",
)

_IMAGE_SOURCES = [
    "elf_file.cc",
    "image.cc",
]

_IMAGE_HEADERS = [
    "elf_file.h",
    "fault.h",
    "image.h",
]

# Reads cubins. `stoker inspect` uses it too.
stoker_cc_library(
    name = "image",
    srcs = _IMAGE_SOURCES,
    hdrs = _IMAGE_HEADERS,
    visibility = ["//cli:__pkg__"],
    deps = [
        "//artifact:architecture",
        "//artifact:error",
        "@stoker_deps//:cuda_headers",
        "@stoker_deps//:fmt",
    ],
)

# Opened at run time, as libcuda.so.1 is: depend on it as data, and call it through //client/driver.
stoker_cc_binary(
    name = "libstoker_sim.so",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = _IMAGE_SOURCES + _IMAGE_HEADERS,
    ),
    copts = ["-fno-semantic-interposition"],
    linkopts = [
        "-Wl,-soname,libstoker_sim.so",
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,-z,defs",
        # Kernels' host code takes libm from us.
        "-Wl,--push-state,--no-as-needed,-lm,--pop-state",
        "-ldl",
        "-pthread",
    ],
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = [
        "exports.lds",
        ":image",
        ":prelude",
        "//artifact:architecture",
        "//artifact:digest",
        "//artifact:error",
        "//artifact:file",
        "//artifact/host:environment",
        "//artifact/host:older_libstdcxx",
        "//artifact/host:places",
        "//artifact/host:process",
        "//client/driver:simulator_api",
        "@stoker_deps//:boost",
        "@stoker_deps//:boost_context",
        "@stoker_deps//:cuda_headers",
        "@stoker_deps//:fmt",
    ],
)
