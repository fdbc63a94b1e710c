exports_files(
    ["torch_2_14.pt2"],
    visibility = ["//tests/fuzz:__pkg__"],
)
