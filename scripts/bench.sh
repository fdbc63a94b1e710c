# ./dev bench NAME [ARGS]: a script in benchmarks/ that has a main(), or a program in its BUILD file.

cd "$root/benchmarks"
mapfile -t scripts < <(grep -l '^def main(' ./*.py | sed 's|^\./||; s|\.py$||')
mapfile -t programs < <(sed -sn '/_binary($/{n;s/^ *name = "\([a-z_]*\)",$/\1/p}' BUILD 2>/dev/null)
cd "$OLDPWD"

# Each is described by the first line of its source.
list_benchmarks() {
  local name source
  printf 'Usage: ./dev bench NAME [ARGS]\n\n'
  for name in $(printf '%s\n' "${scripts[@]}" "${programs[@]}" | sort -u); do
    source=$root/benchmarks/$name.py
    [[ -e $source ]] || source=${source%.py}.cc
    printf '  %-14s %s\n' "$name" "$(sed -n '1{s|^// ||; s|"""||g; p}' "$source" 2>/dev/null)"
  done
}

name=${1:-}
if [[ $name =~ ^(-h|--help|)$ ]]; then
  list_benchmarks
elif [[ " ${scripts[*]} " == *" $name "* ]]; then
  activate_stoker
  exec python "$root/benchmarks/$name.py" "${@:2}"
elif [[ " ${programs[*]} " == *" $name "* ]]; then
  stoker_bazel run "//benchmarks:$name" -- "${@:2}"
else
  printf 'dev: there is no benchmark called %s\n' "$name" >&2
  list_benchmarks >&2
  exit 2
fi
