load(":inventory.bzl", "inventory")

inventory(
    name = "inventory",
    programs = {
        "//cli:stoker": "bin",
        "//cli/runner:stoker-runner": "libexec/stoker",
        "//client/jit:libstoker_jit.so": "lib",
        "//client/runtime:libstoker.so": "lib",
        "//client/simulator:libstoker_sim.so": "lib",
    },
)
