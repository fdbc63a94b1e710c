# Everything that builds, tests and lints Stoker, except Bazel. `./dev` installs it.
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Compiler and linker
  - gxx_linux-64=14.4.0
  - sysroot_linux-64=2.34
  - mold=2.40.4
  # CUDA: NVRTC, headers, and the tools that read cubins
  - cuda-cudart-dev=13.0.96
  - cuda-cuobjdump=13.0.85
  - cuda-driver-dev=13.0.96
  - cuda-nvdisasm=13.0.85
  - cuda-nvrtc-dev=13.0.88
  # C++ libraries
  - benchmark=1.9.5
  - cli11=2.7.2
  - fmt=12.1.0
  - gmock=1.17.0
  - gtest=1.17.0
  - libboost-devel=1.91.0
  - libcurl=8.23.0
  - libhiredis=1.3.0
  - libsqlite=3.54.1
  - libzip=1.12.1
  - nlohmann_json=3.12.0
  - openssl=3.6.5
  - prometheus-cpp=1.3.0
  - spdlog=1.17.0
  - zstd=1.5.7
  # PyTorch and models
  - python=3.12
  - pytorch=2.13.0=cpu_mkl*
  - safetensors=0.8.0
  - timm=1.0.27
  - torchvision=0.28.0=cpu*
  - transformers=5.17.0
  # Tests and linters
  - buildifier=8.5.1
  - clang-tools=22.1.0
  - mypy=1.20.0
  - pytest=9.1.1
  - pytest-xdist=3.8.0
  - ruff=0.16.9
