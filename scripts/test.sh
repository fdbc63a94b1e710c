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
python -m pytest -q --junit-xml="$reports/pytest.xml" || status=$?
python scripts/count_tests.py "$reports/bazel.json" "$reports/pytest.xml"
exit $status
