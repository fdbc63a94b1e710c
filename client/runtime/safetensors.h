#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "artifact/dtype.h"

namespace stoker::client {

// Contiguous little-endian elements that somebody else owns. They need not be aligned.
struct RawTensor {
  artifact::DType dtype = artifact::DType::kFloat32;
  std::vector<int64_t> sizes;
  std::string_view bytes;

  bool operator==(const RawTensor&) const = default;
};
using RawTensors = std::map<std::string, RawTensor>;

// The results point into `file`. Throws `Error` unless the tensors cover the data exactly.
RawTensors parse_safetensors(std::string_view file);

// Replaces `path`, or leaves it as it was.
void write_safetensors(const std::filesystem::path& path, const RawTensors& tensors);

}  // namespace stoker::client
