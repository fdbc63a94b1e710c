load("//bazel/private:settings.bzl", "bool_flag", "string_flag", "string_list_flag")

package(default_visibility = ["//visibility:public"])

exports_files(["LICENSE"])

# What programs that load a model depend on. Each is for the workspace's own PyTorch.
[
    alias(
        name = name,
        actual = "@stoker_runtime//" + actual,
        tags = ["manual"],
    )
    for name, actual in {
        "jit": "cc:jit",
        "python": "lib/python",
        "runtime": "cc:runtime",
    }.items()
]

# The architectures of each model that names none: --@stoker//:archs=sm_86,sm_100
string_list_flag(
    name = "archs",
    build_setting_default = [
        "sm_80",
        "sm_90",
    ],
)

# Has each compile say why it missed the cache.
bool_flag(
    name = "explain",
    build_setting_default = False,
)

# The URL of a Stoker server: --@stoker//:cache=http://cache.example.com:8420
string_flag(
    name = "cache",
    build_setting_default = "",
)

# The absolute path of a local store. Without one, a build keeps no kernels on this machine.
string_flag(
    name = "cache_dir",
    build_setting_default = "",
)

# The absolute path of the file that holds the server's token.
string_flag(
    name = "token_file",
    build_setting_default = "",
)

# The absolute path of the certificates that verify an https:// server.
string_flag(
    name = "ca_file",
    build_setting_default = "",
)

# The absolute path of the private key that signs uploads.
string_flag(
    name = "signing_key",
    build_setting_default = "",
)

# The absolute path of the public keys, one of which must have signed whatever a cache gives.
string_flag(
    name = "trusted_keys",
    build_setting_default = "",
)
