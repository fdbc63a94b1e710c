# What the commands of ./dev share. Its environments live outside the checkout, where a second clone
# finds them.

# Or else an installation that failed inside $(...) would be marked as complete.
shopt -s inherit_errexit

state=${STOKER_DEV_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/stoker-dev}

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'dev: %s\n' "$*" >&2
  exit 1
}

# Prints a short hash of a file's lines other than comments.
content_key() { grep -v '^ *#' "$1" | sha256sum | cut -c1-12; }

# create_once DIR COMMAND...: runs COMMAND unless an earlier run completed DIR. Environments hold
# their own path, so they cannot be made elsewhere and renamed; a marker stands for the rename.
create_once() {
  local directory=$1
  shift
  [[ -e $directory/.complete ]] && return
  mkdir -p "$state"
  (
    flock 9
    [[ -e $directory/.complete ]] && exit
    rm -rf "$directory"
    "$@" >&2
    touch "$directory/.complete"
  ) 9>"$directory.lock"
}

create_environment() {
  local file=$1 prefix=$2 installer
  installer=$(type -P micromamba || type -P mamba || type -P conda) ||
    die "micromamba, mamba or conda must be on PATH. To get micromamba, which needs no root, see
https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
  say "Installing $(basename "$file") into $prefix (first run only)"
  "$installer" env create --yes --quiet --file "$file" --prefix "$prefix"
}

# Sets $tools and puts its programs on PATH.
activate_tools() {
  tools=$state/tools-$(content_key "$root/environment.yml")
  create_once "$tools" create_environment "$root/environment.yml" "$tools"
  [[ $PATH == "$tools/bin:"* ]] || export PATH=$tools/bin:$PATH
  export PYTHONPATH=$root/client/python:$root/compiler/capture/python${PYTHONPATH:+:$PYTHONPATH}
  export PYTHONNOUSERSITE=1
}

# Prints the prefix of environment-NAME.yml, which is installed when first asked for.
prefix_of() {
  local file=$root/environment-$1.yml prefix
  prefix=$state/$1-$(content_key "$file")
  create_once "$prefix" create_environment "$file" "$prefix"
  echo "$prefix"
}

# Runs Bazel on Stoker itself, from whichever directory.
stoker_bazel() { (cd "$root" && ./dev bazel "$@"); }

# Builds Stoker, and has distribution/__main__.py install or package it.
distribute() {
  local packaging execution_root
  say "Building Stoker"
  packaging=$(prefix_of packaging)
  stoker_bazel build --show_result=0 //distribution:inventory
  execution_root=$(stoker_bazel info execution_root 2>/dev/null)
  PYTHONPATH=$root python -P -m distribution --execution-root "$execution_root" \
    --environment "$tools" --patchelf "$packaging/bin/patchelf" "$@"
}

# Where this checkout is installed for its demo, its tests and `./dev python`.
own_prefix=$state/installed-$(content_key <(echo "$root"))

# Makes that the Stoker of the shell and of the Bazel rules.
activate_stoker() {
  distribute install "$own_prefix"
  export STOKER_PREFIX=$own_prefix PATH=$own_prefix/bin:$PATH
}
