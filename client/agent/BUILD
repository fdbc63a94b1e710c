load("//bazel/private:cc.bzl", "stoker_cc_library")

package(default_visibility = [
    "//cli:__subpackages__",
    "//tests:__subpackages__",
])

stoker_cc_library(
    name = "fleet_client",
    srcs = ["fleet_client.cc"],
    hdrs = [
        "backoff.h",
        "fleet_client.h",
    ],
    deps = [
        "//artifact/fleet",
        "//client/cache",
    ],
)

stoker_cc_library(
    name = "agent",
    srcs = [
        "agent.cc",
        "child.cc",
        "job.cc",
        "shelf.cc",
        "worklist.cc",
    ],
    hdrs = [
        "agent.h",
        "child.h",
        "job.h",
        "shelf.h",
        "worklist.h",
    ],
    deps = [
        ":fleet_client",
        "//artifact:error",
        "//artifact/fleet",
        "//artifact/store:local_releases",
        "//artifact/store:settings_text",
        "//client/cache",
        "//client/release",
    ],
)
