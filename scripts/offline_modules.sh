# Bazel 7 implements the C++ rules itself, yet asks its registry for a dozen modules before any
# build. Many GPU clusters cannot reach that registry, so these stand-ins answer instead.

# Writes standard input to a file, and makes its folder a package.
write_in_package() {
  mkdir -p "$(dirname "$1")"
  touch "$(dirname "$1")/BUILD"
  cat >"$1"
}

forward_to_native() {
  local rule
  for rule; do printf 'def %s(**kwargs):\n    native.%s(**kwargs)\n' "$rule" "$rule"; done
}

write_constraints() {
  local setting=$1 value
  shift
  echo 'package(default_visibility = ["//visibility:public"])'
  echo "constraint_setting(name = '$setting')"
  for value; do echo "constraint_value(name = '$value', constraint_setting = ':$setting')"; done
}

write_platforms() {
  write_constraints incompatible_setting incompatible | write_in_package platforms/BUILD
  {
    write_constraints os linux osx windows freebsd openbsd android ios tvos watchos visionos
    echo "alias(name = 'macos', actual = ':osx')"
  } | write_in_package platforms/os/BUILD
  {
    write_constraints cpu x86_64 x86_32 aarch64 arm armv7 arm64e ppc ppc64le s390x mips64 riscv64
    echo "alias(name = 'arm64', actual = ':aarch64')"
  } | write_in_package platforms/cpu/BUILD
  write_in_package platforms/host/constraints.bzl \
    <<<"HOST_CONSTRAINTS = ['@platforms//os:linux', '@platforms//cpu:$(uname -m)']"
  write_in_package platforms/host/BUILD <<'BUILD'
load(":constraints.bzl", "HOST_CONSTRAINTS")
platform(name = "host", constraint_values = HOST_CONSTRAINTS, visibility = ["//visibility:public"])
BUILD
}

write_offline_modules() {
  local module
  mkdir -p "$1/registry"
  cd "$1"
  echo "common \"--registry=file://${PWD// /%20}/registry\" --lockfile_mode=off" >bazelrc
  echo "common --check_direct_dependencies=off" >>bazelrc
  for module in apple_support buildozer platforms protobuf rules_cc rules_java rules_license \
    rules_proto rules_python zlib; do
    write_in_package $module/MODULE.bazel <<<"module(name = '$module')"
    echo "common \"--override_module=$module=$PWD/$module\"" >>bazelrc
  done
  for module in bazel_skylib rules_cc rules_python; do
    write_in_package $module/WORKSPACE </dev/null
    echo "common \"--override_repository=$module=$PWD/$module\"" >>bazelrc
  done
  forward_to_native cc_{binary,import,library,test,toolchain,toolchain_suite} |
    write_in_package rules_cc/cc/defs.bzl
  forward_to_native py_{binary,library,test} | write_in_package rules_python/python/defs.bzl
  write_in_package bazel_skylib/bzl_library.bzl <<<'def bzl_library(**kwargs): pass'
  write_platforms
}
