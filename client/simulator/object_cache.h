#pragma once

#include <filesystem>
#include <span>
#include <string_view>

namespace stoker::client::simulator {

// The path of a CUDA source's host code, built unless the cache has a sound copy. The cache is a
// folder of the local store, or a temporary one if that cannot be written. Any number of threads
// and processes may share it. Beyond 512 MiB, it drops the objects that were used longest ago.
std::filesystem::path host_object(std::string_view cuda_source);

// Fills the cache on all cores. Throws the first source's failure, if any fails.
void prepare_host_objects(std::span<const std::string_view> cuda_sources);

}  // namespace stoker::client::simulator
