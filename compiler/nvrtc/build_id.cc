#include "compiler/nvrtc/build_id.h"

#include <elf.h>
#include <link.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <span>

#include "artifact/digest.h"
#include "artifact/file.h"
#include "artifact/host/places.h"

namespace stoker::compiler {
namespace {

template <class T>
std::optional<T> read_at(std::string_view bytes, uint64_t offset) {
  if (offset > bytes.size() || bytes.size() - offset < sizeof(T)) return std::nullopt;
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

std::optional<std::string_view> find_in_notes(std::string_view notes) {
  const auto padded = [](uint64_t size) { return (size + 3) / 4 * 4; };
  for (uint64_t offset = 0; const auto note = read_at<Elf64_Nhdr>(notes, offset);) {
    const uint64_t contents = offset + sizeof(Elf64_Nhdr) + padded(note->n_namesz);
    if (note->n_type == NT_GNU_BUILD_ID && contents + note->n_descsz <= notes.size()) {
      return notes.substr(contents, note->n_descsz);
    }
    offset = contents + padded(note->n_descsz);
  }
  return std::nullopt;
}

bool holds_this_code(const dl_phdr_info& module) {
  static const char kAnchor = 0;
  const uintptr_t address = reinterpret_cast<uintptr_t>(&kAnchor) - module.dlpi_addr;
  return std::any_of(module.dlpi_phdr, module.dlpi_phdr + module.dlpi_phnum, [&](auto& segment) {
    return segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_memsz;
  });
}

// Not in our file, which an upgrade may have replaced since it was loaded.
std::optional<std::string_view> find_in_memory() {
  dl_phdr_info own{};
  dl_iterate_phdr(
      [](dl_phdr_info* module, size_t /*size*/, void* result) {
        if (holds_this_code(*module)) *static_cast<dl_phdr_info*>(result) = *module;
        return 0;
      },
      &own);
  for (const Elf64_Phdr& segment : std::span(own.dlpi_phdr, own.dlpi_phnum)) {
    if (segment.p_type != PT_NOTE) continue;
    const auto* const notes = reinterpret_cast<const char*>(own.dlpi_addr + segment.p_vaddr);
    if (const auto id = find_in_notes({notes, segment.p_filesz})) return id;
  }
  return std::nullopt;
}

}  // namespace

std::string build_id(const std::filesystem::path& file) {
  const artifact::MappedFile mapped(file);
  const std::string_view bytes = mapped.bytes();
  const auto header = bytes.starts_with(ELFMAG) ? read_at<Elf64_Ehdr>(bytes, 0) : std::nullopt;
  for (uint64_t n = 0; header && n < header->e_phnum; ++n) {
    const auto segment = read_at<Elf64_Phdr>(bytes, header->e_phoff + n * header->e_phentsize);
    if (!segment || segment->p_type != PT_NOTE || segment->p_offset > bytes.size()) continue;
    if (const auto id = find_in_notes(bytes.substr(segment->p_offset, segment->p_filesz))) {
      return artifact::to_hex(*id);
    }
  }
  return artifact::Digest::of(bytes).hex();
}

std::string own_build_id() {
  static const std::string id = [] {
    const std::optional<std::string_view> loaded = find_in_memory();
    return loaded ? artifact::to_hex(*loaded) : build_id(artifact::own_file());
  }();
  return id;
}

}  // namespace stoker::compiler
