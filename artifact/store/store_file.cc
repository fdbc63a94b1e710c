#include "artifact/store/store_file.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <system_error>
#include <utility>

#include "artifact/digest.h"
#include "artifact/store/entry.h"

namespace stoker::artifact {
namespace {

namespace fs = std::filesystem;

// No frame of a permitted blob comes near this.
constexpr uint64_t kMaxFileBytes = 2 * kMaxBlobBytes;

void make_directories(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) throw_file_error("create", path, error.value());
}

// Returns 0, or the reason for failing.
int write_to(const fs::path& path, int flags, std::string_view contents) {
  const FileDescriptor file(path, O_WRONLY | flags);
  if (!file) return errno;
  while (!contents.empty()) {
    const ssize_t written = write(file.get(), contents.data(), contents.size());
    if (written < 0 && errno != EINTR) return errno;
    if (written > 0) contents.remove_prefix(written);
  }
  return 0;
}

}  // namespace

void throw_file_error(std::string_view action, const fs::path& path, int code) {
  const std::string message = "cannot " + std::string(action) + " " + path.string() + ": " +
                              std::generic_category().message(code);
  if (means_no_space(code)) throw DiskFullError(message);
  throw Error(message);
}

FileDescriptor::FileDescriptor(const fs::path& path, int flags)
    : fd_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}

FileDescriptor::~FileDescriptor() {
  if (fd_ >= 0) close(fd_);
}

std::optional<std::string> read_stored_file(const fs::path& path) {
  const FileDescriptor file(path, O_RDONLY | O_NONBLOCK);
  // These say nothing about the file.
  if (!file && (errno == EMFILE || errno == ENFILE || errno == ENOMEM)) {
    throw_file_error("read", path);
  }
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
      std::cmp_greater(status.st_size, kMaxFileBytes)) {
    return std::nullopt;
  }
  std::string contents(status.st_size, '\0');
  for (size_t done = 0; done < contents.size();) {
    const ssize_t count = read(file.get(), contents.data() + done, contents.size() - done);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return std::nullopt;
    done += count;
  }
  return contents;
}

void sync_path(const fs::path& path) {
  const FileDescriptor file(path, O_RDONLY);
  if (!file || fsync(file.get()) != 0) throw_file_error("sync", path);
}

// Process IDs will not do: containers that share a store repeat them.
std::string random_name() {
  std::array<char, 12> bytes{};
  if (getentropy(bytes.data(), bytes.size()) != 0) throw_file_error("name", "a temporary file");
  return to_hex({bytes.data(), bytes.size()});
}

StagedFile::StagedFile(const fs::path& directory, std::string_view contents)
    : path_(directory / (random_name() += kExtension)) {
  int code = write_to(path_, O_CREAT | O_EXCL, contents);
  if (code == ENOENT) {
    make_directories(directory);
    code = write_to(path_, O_CREAT | O_EXCL, contents);
  }
  if (code != 0) {
    unlink(path_.c_str());
    throw_file_error("write in", directory, code);
  }
}

StagedFile::StagedFile(StagedFile&& other) noexcept : path_(std::exchange(other.path_, {})) {}

StagedFile::~StagedFile() {
  if (!path_.empty()) unlink(path_.c_str());
}

void StagedFile::append(std::string_view contents) const {
  if (const int code = write_to(path_, O_APPEND, contents)) throw_file_error("write", path_, code);
}

void StagedFile::start_sync() const {
  // Only a hint: `sync` reports what goes wrong.
  const FileDescriptor file(path_, O_RDONLY);
  if (file) sync_file_range(file.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
}

void StagedFile::publish(const fs::path& destination) {
  if (rename(path_.c_str(), destination.c_str()) != 0) {
    if (errno != ENOENT) throw_file_error("write", destination);
    make_directories(destination.parent_path());
    if (rename(path_.c_str(), destination.c_str()) != 0) throw_file_error("write", destination);
  }
  path_.clear();
}

}  // namespace stoker::artifact
