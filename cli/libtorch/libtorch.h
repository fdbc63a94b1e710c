#pragma once

#include <filesystem>
#include <string>

#include "artifact/error.h"

namespace stoker::cli {

// An installed LibTorch: the `torch` package of a Python, an unpacked archive, or a conda
// environment. None of it is loaded.
struct LibTorch {
  class NotInstalled : public Error {
   public:
    using Error::Error;
  };

  // Throws `Error` if `folder` holds none, or one that is too old.
  static LibTorch in(const std::filesystem::path& folder);
  // $STOKER_TORCH, or else that of the Python environment that Stoker is installed in, of the
  // dynamic loader's folders, or of the user's Python.
  static LibTorch find();

  std::filesystem::path libraries;
  std::filesystem::path headers;
  // Such as "2.13.0". A build for the CPU and one for CUDA have one ABI, so "+cu130" is left out.
  std::string version;
};

}  // namespace stoker::cli
