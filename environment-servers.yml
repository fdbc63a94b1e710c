# What the cache server's tests and benchmarks run beside it. Nothing else installs these.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - nginx=1.31.1
  - seaweedfs=4.18
  - valkey-server=9.1.0
  - wrk=4.2.0
