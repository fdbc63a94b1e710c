# ./dev lint [FILES]: runs every check, even after one fails.

files=()
for file; do files+=("$(realpath -e --relative-to="$root" "$file")"); done
cd "$root"
(($#)) || mapfile -t files < <(git ls-files --cached --others --exclude-standard)
failed=()

# check NAME PATTERN COMMAND...: runs COMMAND on the files that match PATTERN.
check() {
  local name=$1 pattern=$2 matching=() file
  shift 2
  for file in "${files[@]}"; do
    if [[ $file =~ $pattern && -f $file ]]; then matching+=("$file"); fi
  done
  ((${#matching[@]})) || return 0
  say "$name"
  "$@" "${matching[@]}" || failed+=("$name")
}

# Each example is a program of its own, and tests carry no annotations.
type_check() {
  local sources=() file
  for file; do [[ $file == tests/* ]] || sources+=("$file"); done
  ((${#sources[@]} == 0)) || mypy --cache-dir="$state/mypy" "${sources[@]}"
}

tidy() {
  local quietly=(--noshow_progress --ui_event_filters=-info)
  # Generates the headers that sources include, and compiles nothing.
  stoker_bazel build "${quietly[@]}" --show_result=0 \
    --output_groups=compilation_prerequisites_INTERNAL_ //... || return
  stoker_bazel aquery "${quietly[@]}" --output=jsonproto --noinclude_artifacts \
    'mnemonic(CppCompile, //...)' |
    python scripts/clang_tidy.py --cache "$state/clang-tidy" --environment "$tools" \
      --execution-root "$(stoker_bazel info "${quietly[@]}" execution_root)" "$@"
}

check clang-format '\.(cc|h|cuh|cu)$' clang-format --dry-run --Werror
check buildifier '(BUILD|WORKSPACE|\.bazel|\.bzl)$' buildifier -mode=check -lint=warn \
  -warnings=-bzl-visibility # //bazel/private is private to this repository, not to //bazel.
check "ruff format" '\.py$' ruff format --no-cache --check
check "ruff check" '\.py$' ruff check --no-cache
check mypy '\.py$' type_check
check clang-tidy '\.(cc|h)$' tidy

((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
say "All checks passed"
