load("//bazel/private:settings.bzl", "string_flag")

package(default_visibility = ["//visibility:public"])

exports_files(["LICENSE"])

# stoker/jit.h and stoker/model.h, from the installed Stoker or else from source.
alias(
    name = "jit",
    actual = "@stoker_host//cc:jit",
    tags = ["manual"],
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
