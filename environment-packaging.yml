# What makes an installed tree relocatable, and what tests its CMake package.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cmake=4.4.4
  - make=4.4.1
  - patchelf=0.19.2
