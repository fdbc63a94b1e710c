#pragma once

#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "artifact/error.h"

// The file operations of a store. Failures throw `Error` and name the path.
namespace stoker::artifact {

// A write that failed for want of space or quota.
class DiskFullError : public Error {
 public:
  using Error::Error;
};

inline bool means_no_space(int code) { return code == ENOSPC || code == EDQUOT || code == EFBIG; }

[[noreturn]] void throw_file_error(std::string_view action, const std::filesystem::path& path,
                                   int code = errno);

// Owns what `open` returned, which may be a failure.
class FileDescriptor {
 public:
  FileDescriptor(const std::filesystem::path& path, int flags);
  FileDescriptor(const FileDescriptor&) = delete;
  FileDescriptor& operator=(const FileDescriptor&) = delete;
  ~FileDescriptor();

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }

 private:
  int fd_;
};

// Nothing if the file is absent or unreadable: to a store both are a miss, which a write repairs.
std::optional<std::string> read_stored_file(const std::filesystem::path& path);

// Waits until a file's bytes, or a directory's names, are on the disk.
void sync_path(const std::filesystem::path& path);

// What a file of this size takes up, in blocks of the usual size.
inline uint64_t space_on_disk(uint64_t size) { return (size + 4095) / 4096 * 4096; }

// 24 hexadecimal digits that no other process will choose.
std::string random_name();

// A file written in full under a temporary name, and removed unless it is published.
class StagedFile {
 public:
  static constexpr std::string_view kExtension = ".staged";

  StagedFile(const std::filesystem::path& directory, std::string_view contents);
  StagedFile(StagedFile&& other) noexcept;
  StagedFile& operator=(StagedFile&&) = delete;
  ~StagedFile();

  const std::filesystem::path& path() const { return path_; }
  void append(std::string_view contents) const;

  // Starting every file of an upload before waiting for any lets the disk take them together.
  void start_sync() const;
  void sync() const { sync_path(path_); }

  // Replaces `destination` in one step, and creates its directory if need be.
  void publish(const std::filesystem::path& destination);

 private:
  std::filesystem::path path_;
};

}  // namespace stoker::artifact
