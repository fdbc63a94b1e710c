#include "cache_server/storage/memory_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

namespace stoker::cache_server {
namespace {

constexpr uint64_t kLoadStep = 4 << 20;
constexpr size_t kHugePageBytes = 2 << 20;
constexpr int kCollapseAdvice = 25;  // MADV_COLLAPSE, which older headers lack.

class MemoryFile : public Content {
 public:
  explicit MemoryFile(uint64_t size)
      : size_(size),
        fd_(memfd_create("hot blob", MFD_CLOEXEC)),
        addresses_(
            mmap(nullptr, size + kHugePageBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
        data_(addresses_) {}
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() override {
    if (addresses_ != MAP_FAILED) munmap(addresses_, size_ + kHugePageBytes);
    if (fd_ >= 0) close(fd_);
  }

  bool load(const Content& source) {
    size_t room = size_ + kHugePageBytes;
    if (addresses_ == MAP_FAILED || std::align(kHugePageBytes, size_, data_, room) == nullptr ||
        mmap(data_, size_, PROT_READ, MAP_SHARED | MAP_FIXED, fd_, 0) == MAP_FAILED) {
      return false;
    }
    ask_for_huge_pages();
    for (uint64_t done = 0; done < size_; done += kLoadStep) {
      const std::string part = source.read(done, std::min(kLoadStep, size_ - done));
      if (!std::cmp_equal(write(fd_, part.data(), part.size()), part.size())) return false;
    }
    return true;
  }

  uint64_t size() const override { return size_; }
  std::string read(uint64_t offset, uint64_t length) const override {
    return std::string(in_memory()->substr(offset, length));
  }
  std::optional<std::string_view> in_memory() const override {
    return std::string_view(static_cast<const char*>(data_), size_);
  }
  int memory_file() const override { return fd_; }

 private:
  // They save `sendfile` a third of its time. Before Linux 6.1 this fails, harmlessly. It comes
  // while there is nothing to copy, but Linux wants a page of each to be there.
  void ask_for_huge_pages() const {
    const uint64_t bytes = size_ / kHugePageBytes * kHugePageBytes;
    for (uint64_t end = kHugePageBytes; end <= bytes; end += kHugePageBytes) {
      if (pwrite(fd_, "", 1, static_cast<off_t>(end - 1)) != 1) return;
    }
    madvise(data_, bytes, kCollapseAdvice);
  }

  uint64_t size_;
  int fd_;
  void* addresses_;  // Enough of them to start `data_` on a huge page.
  void* data_;
};

}  // namespace

std::unique_ptr<Content> copy_to_memory_file(const Content& source) {
  auto file = std::make_unique<MemoryFile>(source.size());
  return file->load(source) ? std::move(file) : nullptr;
}

}  // namespace stoker::cache_server
