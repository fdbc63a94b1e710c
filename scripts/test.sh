# ./dev test: GoogleTest through Bazel, then pytest against an installed tree.

if (($#)); then
  activate_stoker
  exec python -m pytest "$@"
fi

cd "$root"
reports=$(mktemp -d)
trap 'rm -rf "$reports"' EXIT
status=0

say "C++ tests"
stoker_bazel test --build_event_json_file="$reports/bazel.json" //... || status=$?
activate_stoker
say "Python tests"
# A file's tests share fixtures that are slow to make, so they stay together.
OMP_NUM_THREADS=1 python -m pytest -q --numprocesses=auto --maxprocesses=4 --dist=loadfile \
  --junit-xml="$reports/pytest.xml" || status=$?
python scripts/count_tests.py "$reports/bazel.json" "$reports/pytest.xml"
exit $status
