#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace stoker::artifact {

// A whole file, mapped read-only. Throws `Error`, naming the path, if it cannot be read.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(MappedFile&& other) noexcept;
  MappedFile& operator=(MappedFile&&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }

 private:
  std::string_view bytes_;
};

std::string read_file(const std::filesystem::path& path);

// Replaces `path` with the pieces, joined, or leaves it as it was. Does not sync.
void write_file(const std::filesystem::path& path, std::span<const std::string_view> pieces);
void write_file(const std::filesystem::path& path, std::string_view contents);

}  // namespace stoker::artifact
