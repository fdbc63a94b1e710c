#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "artifact/store/store_file.h"

namespace stoker::client {

// A file that is read or written a piece at a time, by any number of threads. Mapping it would
// count all of it as the process's memory. Failures throw `Error`, and name the path.
class LargeFile {
 public:
  enum class Mode : uint8_t { kRead, kUpdate };

  explicit LargeFile(std::filesystem::path path, Mode mode = Mode::kRead);

  uint64_t size() const;
  // Fewer bytes only at the file's end.
  std::string read(uint64_t offset, uint64_t length) const;
  void write(uint64_t offset, std::string_view bytes) const;
  // Only a hint. Without it, a final sync would have gigabytes to wait for.
  void start_sync(uint64_t offset, uint64_t length) const;

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return file_.get(); }

 private:
  std::filesystem::path path_;
  artifact::FileDescriptor file_;
};

}  // namespace stoker::client
