filegroup(
    name = "python",
    srcs = glob(["stoker_capture/*.py"]),
    visibility = ["//visibility:public"],
)
