# ./dev demo: two workspaces, one server, and every kernel compiled once.

activate_stoker
work=$(mktemp -d)
server=
clean_up() {
  if [[ $server ]]; then kill "$server" && wait "$server" || true; fi
  for home in "$work"/{first,second}; do
    [[ -d $home/output ]] && cd "$home/workspace" &&
      "$root/dev" bazel --output_base="$home/output" shutdown 2>/dev/null || true
  done
  chmod -R u+w "$work" # Bazel leaves read-only folders.
  rm -rf "$work"
}
trap clean_up EXIT

# in_workspace NAME COMMAND ARGS...: runs Bazel as if on a machine of its own. With no disk cache
# and its own output base and local store, it can get kernels from the server alone.
in_workspace() {
  local home=$work/$1 command=$2
  shift 2
  mkdir -p "$home/workspace"
  cp "$root"/examples/encoder/{BUILD,MODULE.bazel,encoder.py} "$home/workspace"
  cd "$home/workspace"
  "$root/dev" bazel --output_base="$home/output" "$command" \
    --override_module=stoker="$root" --disk_cache= --show_progress_rate_limit=5 \
    --@stoker//:cache="$url" --@stoker//:cache_dir="$home/store" "$@" 2>&1 | tee "$home/log"
}

say "1/4 Starting a cache server"
mkfifo "$work/announcement"
stoker serve --dir "$work/server" --listen 127.0.0.1:0 >"$work/announcement" &
server=$!
exec 3<"$work/announcement"
read -r announcement <&3 || die "the server did not start"
echo "$announcement"
url=${announcement##* }

say "2/4 First workspace: capturing a transformer encoder, and compiling it for sm_80 and sm_90"
in_workspace first build //:encoder

say "3/4 Second workspace, with an empty local store: the same build"
in_workspace second build //:encoder
grep -q ' 0 compiled' "$work/second/log" || die "the second workspace compiled kernels"
cmp "$work"/{first,second}/workspace/bazel-bin/encoder.stk
results=$(grep -hE '[0-9]+ compiled' "$work"/{first,second}/log)

say "4/4 Running the second workspace's bundle on the simulator, against eager PyTorch"
in_workspace second test --test_output=all --test_summary=none //:encoder_test

say "Done. The first build, then the second, whose bundle is the same bytes:"
echo "$results"
