#include "compiler/nvrtc/build_id.h"

#include <dlfcn.h>
#include <elf.h>
#include <link.h>

#include <cstring>
#include <optional>

#include "artifact/digest.h"
#include "artifact/file.h"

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
    static const char kAnchor = 0;
    Dl_info info;
    link_map* module = nullptr;
    dladdr1(&kAnchor, &info, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP);
    return build_id(module && *module->l_name ? module->l_name : "/proc/self/exe");
  }();
  return id;
}

}  // namespace stoker::compiler
