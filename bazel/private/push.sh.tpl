#!/bin/sh
# The .push target of a stoker_release. Arguments other than --tag go to `stoker push`.
set -eu

usage() {
  echo "Usage: bazel run" @TARGET@ "-- --tag TAG [--cache URL] [--json]"
}

tag=
left=$#
while [ "$left" -gt 0 ]; do
  word=$1
  shift
  left=$((left - 1))
  case $word in
    -h | --help) usage && exit ;;
    --tag=*) tag=${word#--tag=} ;;
    --tag) if [ "$left" -gt 0 ]; then tag=$1 && shift && left=$((left - 1)); fi ;;
    *) set -- "$@" "$word" ;;
  esac
done
[ -n "$tag" ] || { usage >&2 && exit 2; }

here=$(cd "${RUNFILES_DIR:-$0.runfiles}/@WORKSPACE@" && pwd)
# So that a relative path in STOKER_TOKEN_FILE means what the user takes it to.
cd "${BUILD_WORKING_DIRECTORY:-.}"
@SETTINGS@
exec @STOKER@ push "@NAME@:$tag" @FILES@ "$@"
