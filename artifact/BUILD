load("//bazel/private:cc.bzl", "stoker_cc_library")

package(default_visibility = ["//:__subpackages__"])

stoker_cc_library(
    name = "error",
    hdrs = ["error.h"],
)

stoker_cc_library(
    name = "overloaded",
    hdrs = ["overloaded.h"],
)

stoker_cc_library(
    name = "digest",
    srcs = [
        "digest.cc",
        "sha256.cc",
    ],
    hdrs = [
        "digest.h",
        "sha256.h",
    ],
    deps = ["@stoker_deps//:crypto"],
)

stoker_cc_library(
    name = "compression",
    srcs = ["compression.cc"],
    hdrs = ["compression.h"],
    deps = [
        ":error",
        "@stoker_deps//:zstd",
    ],
)

stoker_cc_library(
    name = "file",
    srcs = ["file.cc"],
    hdrs = ["file.h"],
    deps = [":error"],
)

stoker_cc_library(
    name = "file_kind",
    srcs = ["file_kind.cc"],
    hdrs = ["file_kind.h"],
)

stoker_cc_library(
    name = "cache",
    hdrs = ["cache.h"],
    deps = [":digest"],
)

stoker_cc_library(
    name = "architecture",
    srcs = ["architecture.cc"],
    hdrs = ["architecture.h"],
    deps = [":error"],
)

stoker_cc_library(
    name = "json_text",
    srcs = ["json_text.cc"],
    hdrs = ["json_text.h"],
    deps = [
        ":error",
        "@stoker_deps//:json",
    ],
)

stoker_cc_library(
    name = "program",
    srcs = [
        "dtype.cc",
        "expr.cc",
        "expr_floats.cc",
        "expr_number.cc",
        "expr_operators.cc",
        "expr_parser.cc",
        "expr_printer.cc",
        "program.cc",
    ],
    hdrs = [
        "dtype.h",
        "expr.h",
        "expr_number.h",
        "expr_text.h",
        "program.h",
        "signature.h",
    ],
    deps = [
        ":error",
        ":overloaded",
    ],
)

# Part of :bundle, which only releases need to see.
stoker_cc_library(
    name = "bundle_in_pack",
    hdrs = ["bundle_in_pack.h"],
)

stoker_cc_library(
    name = "bundle",
    srcs = [
        "blob_pack.cc",
        "bundle.cc",
        "guards.cc",
        "program_codec.cc",
        "validate.cc",
    ],
    hdrs = [
        "blob_pack.h",
        "bundle.h",
        "guards.h",
        "program_codec.h",
        "validate.h",
    ],
    implementation_deps = [":bundle_in_pack"],
    deps = [
        ":architecture",
        ":compression",
        ":digest",
        ":error",
        ":file",
        ":file_kind",
        ":json_text",
        ":overloaded",
        ":program",
        "@stoker_deps//:fmt",
        "@stoker_deps//:json",
    ],
)

stoker_cc_library(
    name = "pt2_archive",
    srcs = ["pt2_archive.cc"],
    hdrs = ["pt2_archive.h"],
    deps = [
        ":error",
        ":file",
        ":file_kind",
        ":json_text",
        ":program",
        "@stoker_deps//:fmt",
        "@stoker_deps//:json",
        "@stoker_deps//:libzip",
    ],
)
