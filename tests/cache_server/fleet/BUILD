load("//bazel/private:cc.bzl", "stoker_cc_test")

stoker_cc_test(
    name = "judgement_test",
    srcs = ["judgement_test.cc"],
    deps = [
        "//cache_server/fleet",
        "//cache_server/storage:backends",
        "//tests/artifact/store:fixtures",
    ],
)
