# ./dev check [NAMES]: the checks that are too slow for CI. Runs each, even after one fails.

cd "$root"

# The packages, with PyPI's PyTorch and the system's compiler: the pinned version, and the ends.
check_pypi() {
  local version
  for version in ${STOKER_TORCH_VERSIONS:-2.13.0 2.16.0 2.11.0}; do
    STOKER_TEST_REQUIREMENTS=torch==$version ./dev test tests/distribution \
      --ignore=tests/distribution/test_other_pytorch.py -k "not git_url and not readme" || return
  done
}
check_models() { ./dev test tests/models/further.py tests/models/pretrained.py; }
install_birder() {
  python -m venv --system-site-packages "$1" && "$1/bin/pip" install --quiet birder
}
check_regionvit() {
  create_once "$state/birder" install_birder "$state/birder"
  PYTHONPATH=$(echo "$state"/birder/lib/*/site-packages) ./dev test tests/client/python/regionvit.py
}
check_kills() { STOKER_KILL_ROUNDS=100 ./dev test tests/cache_server/test_crashes.py; }
check_threads() { tests/cache_server/thread_sanitizer; }
check_fuzz() { tests/fuzz/run; }
check_graphs() { STOKER_RANDOM_GRAPHS=0:5000 ./dev test tests/compiler/test_random_graphs.py; }
check_operators() { STOKER_OPERATOR_SAMPLES=all ./dev test tests/compiler/operators; }

all=(pypi models regionvit kills threads fuzz graphs operators)
(($#)) || set -- "${all[@]}"
for name; do
  [[ " ${all[*]} " == *" $name "* ]] || die "there is no check called $name. They are: ${all[*]}"
done
failed=()
for name; do
  say "$name"
  "check_$name" || failed+=("$name")
done
((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
say "All checks passed"
