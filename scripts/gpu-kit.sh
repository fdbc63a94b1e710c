# ./dev gpu-kit DIR [PYTHON]: docs/gpu-kit.md has the details.

(($# == 1 || $# == 2)) || die "gpu-kit takes the folder to write, and perhaps a Python that has the host's PyTorch"
kit=$(realpath -m "$1")
[[ -e $kit/gpu_kit/worker.py && -e $kit/run || ! $(ls -A "$kit" 2>/dev/null) ]] ||
  die "$kit is neither empty nor an older kit"

if (($# == 2)); then
  torch=$(env -u PYTHONPATH "$2" -c 'import importlib.util as u, os
print(os.path.dirname(u.find_spec("torch").origin))') || die "$2 has no PyTorch"
else
  wheel=$state/torch-2.11.0
  [[ -e $wheel/.complete ]] || say "Downloading PyTorch 2.11.0 into $wheel (first run only)"
  create_once "$wheel" python -m pip install --quiet --no-deps --no-compile --target "$wheel" \
    torch==2.11.0
  torch=$wheel/torch
fi

distribute install-anywhere "$own_prefix-anywhere"
tree=$(XDG_CACHE_HOME=$state CXX=$tools/bin/x86_64-conda-linux-gnu-g++ \
  "$own_prefix-anywhere/bin/stoker" build-runtime --torch "$torch")
cd "$root"
exec python -m gpu_kit.packing "$kit" "$tree"
