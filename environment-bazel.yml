# Bazel has its own environment because it and LibTorch need different builds of Abseil.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - bazel=7.7.1
