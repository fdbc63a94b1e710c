#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "artifact/error.h"
#include "artifact/store/store_file.h"

namespace stoker::client {

enum class Failure : uint8_t {
  kNetwork,         // The server is unreachable, slow or failing. Worth another try.
  kDenied,          // The token.
  kNotFound,        // The release, or one of its blobs.
  kCorrupt,         // A digest is wrong, or the release is in a newer format.
  kSignature,       // No trusted key has signed it.
  kDiskFull,        // The disk, or the limit that was set.
  kUnsupportedGpu,  // The release has no code for it.
  kOldDriver,
  kKernelLoad,  // The driver refused a kernel.
  kOther,
};

// For JSON: "network", "disk_full", "unsupported_gpu" and so on.
inline std::string_view name_of(Failure failure) {
  switch (failure) {
    case Failure::kNetwork:
      return "network";
    case Failure::kDenied:
      return "denied";
    case Failure::kNotFound:
      return "not_found";
    case Failure::kCorrupt:
      return "corrupt";
    case Failure::kSignature:
      return "signature";
    case Failure::kDiskFull:
      return "disk_full";
    case Failure::kUnsupportedGpu:
      return "unsupported_gpu";
    case Failure::kOldDriver:
      return "old_driver";
    case Failure::kKernelLoad:
      return "kernel_load";
    case Failure::kOther:
      break;
  }
  return "other";
}

class ReleaseError : public Error {
 public:
  ReleaseError(Failure failure, const std::string& message) : Error(message), failure_(failure) {}
  Failure failure() const { return failure_; }

 private:
  Failure failure_;
};

// Of all that the file system can throw, an operator needs a full disk told apart.
inline Failure failure_of(const std::runtime_error& error) {
  if (const auto* const known = dynamic_cast<const ReleaseError*>(&error)) return known->failure();
  const auto* const of_file = dynamic_cast<const std::filesystem::filesystem_error*>(&error);
  const bool is_full = of_file != nullptr
                           ? artifact::means_no_space(of_file->code().value())
                           : dynamic_cast<const artifact::DiskFullError*>(&error) != nullptr;
  return is_full ? Failure::kDiskFull : Failure::kOther;
}

}  // namespace stoker::client
