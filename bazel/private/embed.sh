#!/usr/bin/env bash
# embed.sh HEADER SOURCE INCLUDE NAMESPACE [FILE CONSTANT]...: turns files into C++ constants.
set -euo pipefail

exec 3>"$1" 4>"$2"
printf '#pragma once\n\n#include <string_view>\n\nnamespace %s {\n' "$4" >&3
printf '#include "%s"\n\nnamespace %s {\n' "$3" "$4" >&4
shift 4
while (($#)); do
  echo "extern const std::string_view $2;" >&3
  {
    echo "constinit const std::string_view $2{\"\""
    od -An -v -tx1 "$1" | sed 's/ /\\x/g; s/.*/"&"/'
    echo ", $(wc -c <"$1")};"
  } >&4
  shift 2
done
echo '}' >&3
echo '}' >&4
