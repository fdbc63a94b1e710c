#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "artifact/architecture.h"
#include "artifact/error.h"

namespace stoker::compiler {

struct KernelImages {
  std::string cubin;
  std::string ptx;
};

// NVIDIA's run-time compiler. It is loaded by the first `compile`, so a cache hit never pays for
// that. Thread-safe.
class Nvrtc {
 public:
  class NotInstalled : public Error {
   public:
    using Error::Error;
  };

  // Takes $STOKER_NVRTC, or else looks where pip, conda and the CUDA toolkit put it. Throws
  // `NotInstalled` if it finds none.
  Nvrtc();
  ~Nvrtc();

  // Names everything but the source that decides a cubin's bytes.
  std::string fingerprint(artifact::Architecture architecture) const;
  int cuda_version() const { return cuda_version_; }
  const std::filesystem::path& library() const { return library_; }

  // Throws `UsageError` for an architecture that this NVRTC does not know.
  KernelImages compile(const std::string& source, artifact::Architecture architecture);

 private:
  struct Api;

  std::filesystem::path library_;
  std::filesystem::path builtins_;
  std::string identity_;
  int cuda_version_ = 0;
  std::mutex loading_;
  std::unique_ptr<const Api> api_;
};

}  // namespace stoker::compiler
