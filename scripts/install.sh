# ./dev install PREFIX

(($# == 1)) || die "install takes one argument: the folder to install into"
prefix=$(realpath -m "$1")

say "Building Stoker"
stoker_bazel build //cli:stoker //client/runtime:libstoker.so //client/jit:libstoker_jit.so \
  //bazel:runtime
built=$(stoker_bazel info bazel-bin 2>/dev/null)

# --compare leaves an unchanged file alone, so that no build that uses it has to hash it again.
place() { install --compare -D --mode="$1" --target-directory="$prefix/$2" "${@:3}"; }
place 755 bin "$built/cli/stoker"
place 755 libexec/stoker "$built/cli/runner/stoker-runner"
place 755 lib "$built/client/runtime/libstoker.so" "$built/client/simulator/libstoker_sim.so"
place 755 lib "$built/client/jit/libstoker_jit.so"
place 644 include/stoker "$root/client/runtime/model.h" "$root/artifact/error.h" \
  "$root"/client/jit/jit{,_detail}.h
place 644 lib/python/stoker "$root"/client/python/stoker/*.{py,typed}
place 644 lib/python/stoker.dist-info "$root"/client/python/stoker.dist-info/*
place 644 lib/python/stoker_capture "$root"/compiler/capture/python/stoker_capture/*.py
place 644 share/doc/stoker "$root/LICENSE"
say "Installed $prefix/bin/stoker"
