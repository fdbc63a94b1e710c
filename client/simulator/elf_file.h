#pragma once

#include <elf.h>

#include <cstring>
#include <string_view>
#include <vector>

#include "client/simulator/fault.h"

namespace stoker::client::simulator {

inline std::string_view slice(std::string_view bytes, size_t offset, size_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    fail(CUDA_ERROR_INVALID_IMAGE, "the image is truncated or corrupt");
  }
  return bytes.substr(offset, size);
}

template <class T>
T read_at(std::string_view bytes, size_t offset) {
  T value;
  std::memcpy(&value, slice(bytes, offset, sizeof value).data(), sizeof value);
  return value;
}

// A bounds-checked view of a 64-bit ELF file: a cubin, or a kernel's host code.
class ElfFile {
 public:
  struct Symbol {
    std::string_view name;
    int type;  // STT_FUNC, STT_TLS, ...
    size_t value;
    size_t size;
  };

  explicit ElfFile(std::string_view bytes);

  const Elf64_Ehdr& header() const { return header_; }
  const Elf64_Shdr* find_section(std::string_view name) const;
  // Empty if there is no such section.
  std::string_view section(std::string_view name) const;
  std::vector<Symbol> symbols() const;

 private:
  std::string_view bytes_;
  Elf64_Ehdr header_;
  std::vector<Elf64_Shdr> sections_;
};

}  // namespace stoker::client::simulator
