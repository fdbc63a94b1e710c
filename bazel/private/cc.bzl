"""rules_cc with Stoker's language level and warnings."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

_COPTS = [
    "-std=c++20",
    "-Wall",
    "-Wextra",
    "-Werror=return-type",
    "-Werror=switch",
    "-Wno-missing-field-initializers",  # Designated initialisers leave fields out on purpose.
]

# The build ID is the compiler's fingerprint in cache keys.
_LINKOPTS = ["-Wl,--build-id=sha1"]

def stoker_cc_library(name, copts = [], linkstatic = True, **kwargs):
    cc_library(name = name, copts = _COPTS + copts, linkstatic = linkstatic, **kwargs)

def stoker_cc_binary(name, copts = [], linkopts = [], **kwargs):
    cc_binary(name = name, copts = _COPTS + copts, linkopts = _LINKOPTS + linkopts, **kwargs)

def stoker_cc_test(name, copts = [], linkopts = [], deps = [], size = "small", **kwargs):
    """A GoogleTest binary, with gmock and a main function."""
    cc_test(
        name = name,
        size = size,
        # Unoptimised, a file of assertions compiles in less than half the time.
        copts = _COPTS + ["-O0", "-U_FORTIFY_SOURCE"] + copts,
        linkopts = _LINKOPTS + linkopts,
        deps = deps + ["@stoker_deps//:gtest_main"],
        **kwargs
    )
