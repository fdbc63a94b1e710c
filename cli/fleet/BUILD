load("//bazel/private:cc.bzl", "stoker_cc_library")

package(default_visibility = [
    "//cli:__pkg__",
    "//tests:__subpackages__",
])

stoker_cc_library(
    name = "gate",
    srcs = [
        "gate.cc",
        "tally.cc",
    ],
    hdrs = [
        "gate.h",
        "tally.h",
    ],
    deps = [
        "//artifact:error",
        "//artifact/fleet",
        "//artifact/release",
        "//artifact/store:settings_text",
        "//client/agent:fleet_client",
        "//client/release",
        "@stoker_deps//:fmt",
    ],
)

stoker_cc_library(
    name = "fleet",
    srcs = [
        "agent.cc",
        "flags.h",
        "fleet.cc",
        "gate_report.cc",
        "gate_report.h",
        "prewarm.cc",
        "prewarm.h",
    ],
    hdrs = ["commands.h"],
    deps = [
        ":gate",
        "//artifact/fleet",
        "//artifact/store:settings_text",
        "//cli:command",
        "//cli/serve:daemon_signals",
        "//client/agent",
        "//client/agent:fleet_client",
        "//client/cache",
        "//client/release",
        "@stoker_deps//:fmt",
        "@stoker_deps//:json",
    ],
)
