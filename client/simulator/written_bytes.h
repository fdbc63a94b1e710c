#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace stoker::client::simulator {

// Which bytes of a buffer have been written, at a bit each.
class WrittenBytes {
 public:
  explicit WrittenBytes(size_t size) : words_((size + 63) / 64) {}

  void mark(size_t offset, size_t size, bool written) {
    for (const size_t end = offset + size; offset < end; offset = next_word(offset)) {
      if (const size_t whole = offset % 64 == 0 ? (end - offset) / 64 : 0; whole > 1) {
        std::fill_n(&words_[offset / 64], whole - 1, written ? ~uint64_t{0} : 0);
        offset += (whole - 1) * 64;
      }
      uint64_t& word = words_[offset / 64];
      word = written ? word | mask(offset, end) : word & ~mask(offset, end);
    }
  }

  // Returns `offset + size` if there is none.
  size_t first_unwritten(size_t offset, size_t size) const {
    const size_t end = offset + size;
    for (; offset < end; offset = next_word(offset)) {
      const uint64_t missing = mask(offset, end) & ~words_[offset / 64];
      if (missing != 0) return offset / 64 * 64 + std::countr_zero(missing);
    }
    return end;
  }

 private:
  static size_t next_word(size_t offset) { return offset / 64 * 64 + 64; }

  // The bits of [offset, end) that are in the word of `offset`.
  static uint64_t mask(size_t offset, size_t end) {
    return ~uint64_t{0} >> (64 - std::min<size_t>(end - offset, 64)) << (offset % 64);
  }

  std::vector<uint64_t> words_;
};

}  // namespace stoker::client::simulator
