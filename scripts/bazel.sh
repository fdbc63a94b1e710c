# ./dev bazel: runs the pinned Bazel with the pinned compiler, and with no need of a network.

source "$root/scripts/offline_modules.sh"

bazel_prefix=$(prefix_of bazel)
modules=$state/modules-$(content_key "$root/scripts/offline_modules.sh")
create_once "$modules" write_offline_modules "$modules"

# Third-party headers belong to the C++ toolchain, as a system's do: declared as inputs, Boost and
# LibTorch add 1 to 2 s of sandbox set-up to every compile. The environment's path holds its hash,
# so another environment changes every command line, and with it every action's key.
write_settings() {
  local compile=-std=c++20:-isystem$tools/include:-isystem$tools/targets/x86_64-linux/include
  compile+=:-isystem$tools/include/torch/csrc/api/include:-ffile-prefix-map=$tools=environment
  local link=-B$tools/bin:-fuse-ld=mold:-L$tools/lib:-Wl,-rpath,$tools/lib
  mkdir "$settings"
  cat >"$settings/bazelrc" <<RC
import "$modules/bazelrc"
common "--repo_env=STOKER_ENVIRONMENT=$tools"
common "--repo_env=CC=$tools/bin/x86_64-conda-linux-gnu-gcc"
common "--repo_env=AR=$tools/bin/x86_64-conda-linux-gnu-ar"
common "--repo_env=BAZEL_CXXOPTS=$compile"
common "--repo_env=BAZEL_LINKOPTS=$link"
common "--disk_cache=$state/disk-cache"
common --incompatible_strict_action_env
# The environments may be under /tmp, which a sandbox would hide.
common --noincompatible_sandbox_hermetic_tmp
RC
}
settings_key=$(content_key <(cat "$root/scripts/bazel.sh" - <<<"$tools $modules"))
settings=$state/settings-$settings_key
create_once "$settings" write_settings

# conda's `bazel` wrapper splits arguments at spaces, so call what it wraps.
install_base=("$bazel_prefix"/share/bazel/install/*/)
JAVA_HOME=$bazel_prefix/lib/jvm exec "$bazel_prefix/bin/bazel-real" \
  --install_base="${install_base[0]%/}" --output_user_root="$state/output" \
  --bazelrc="$settings/bazelrc" "$@"
