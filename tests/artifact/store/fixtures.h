#pragma once

#include <sys/resource.h>

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "artifact/cache.h"

namespace stoker::test {

// Has a space in its name, so that every test covers such paths.
class ScratchDirectory {
 public:
  ScratchDirectory();
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory();

  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

// While it lives, the kernel fails any write that takes a file past `bytes`, as a full disk would.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes);
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;
  ~FileSizeLimit();

 private:
  rlimit previous_{};
};

inline artifact::Digest key(std::string_view name) { return artifact::Digest::of(name); }

// Bytes that do not compress.
std::string noise(size_t size, unsigned seed = 0);

// What the compiler stores: an entry for each kernel, and key("model"), which lists them all.
artifact::CacheEntries model_entries(int kernels);

// Every file below `directory`, sorted.
std::vector<std::filesystem::path> files_under(const std::filesystem::path& directory);

// `bytes` cut at every length, with each byte's lowest bit flipped, and with a byte added.
std::vector<std::string> damaged_copies(const std::string& bytes);

// The message of the `Error` that `action` throws, or nothing.
std::string error_of(const std::function<void()>& action);

}  // namespace stoker::test
