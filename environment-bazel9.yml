# The newest Bazel that the release archive is tested with. Only that test installs it.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - bazel=9.0.0
