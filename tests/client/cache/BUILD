load("//bazel/private:cc.bzl", "stoker_cc_test")

stoker_cc_test(
    name = "cache_test",
    srcs = [
        "bad_server_test.cc",
        "cache_fixture.h",
        "fake_server.h",
        "lease_test.cc",
        "sharing_test.cc",
        "trust_test.cc",
    ],
    deps = [
        "//artifact:error",
        "//artifact:file",
        "//artifact/store:batch",
        "//client/cache",
        "//client/cache:server_client",
        "//tests/artifact/store:fixtures",
        "//tests/cache_server:fixtures",
        "@stoker_deps//:crypto",
    ],
)
