#include "client/release/large_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <utility>

namespace stoker::client {

using artifact::throw_file_error;

LargeFile::LargeFile(std::filesystem::path path, Mode mode)
    : path_(std::move(path)),
      file_(path_, mode == Mode::kRead ? O_RDONLY | O_NONBLOCK : O_RDWR | O_CREAT) {
  struct stat status{};
  if (!file_ || fstat(file_.get(), &status) != 0) {
    throw_file_error(mode == Mode::kRead ? "read" : "write", path_);
  }
  if (!S_ISREG(status.st_mode)) throw Error("cannot read " + path_.string() + ": not a plain file");
}

uint64_t LargeFile::size() const {
  struct stat status{};
  if (fstat(file_.get(), &status) != 0) throw_file_error("read", path_);
  return status.st_size;
}

std::string LargeFile::read(uint64_t offset, uint64_t length) const {
  std::string bytes(length, '\0');
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count =
        pread(file_.get(), &bytes[done], length - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) throw_file_error("read", path_);
    if (count == 0) bytes.resize(done);
    if (count > 0) done += count;
  }
  return bytes;
}

void LargeFile::write(uint64_t offset, std::string_view bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count =
        pwrite(file_.get(), &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) throw_file_error("write", path_);
    if (count > 0) done += count;
  }
}

void LargeFile::start_sync(uint64_t offset, uint64_t length) const {
  sync_file_range(file_.get(), static_cast<off_t>(offset), static_cast<off_t>(length),
                  SYNC_FILE_RANGE_WRITE);
}

}  // namespace stoker::client
