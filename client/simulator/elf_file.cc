#include "client/simulator/elf_file.h"

namespace stoker::client::simulator {
namespace {

std::string_view string_at(std::string_view table, size_t offset) {
  return slice(table, offset, table.find('\0', offset) - offset);
}

}  // namespace

ElfFile::ElfFile(std::string_view bytes) : bytes_(bytes), header_(read_at<Elf64_Ehdr>(bytes, 0)) {
  if (!bytes.starts_with(ELFMAG) || header_.e_ident[EI_CLASS] != ELFCLASS64) {
    fail(CUDA_ERROR_INVALID_IMAGE, "the image is not a 64-bit ELF file");
  }
  for (size_t i = 0; i < header_.e_shnum; ++i) {
    sections_.push_back(read_at<Elf64_Shdr>(bytes, header_.e_shoff + i * sizeof(Elf64_Shdr)));
  }
  if (header_.e_shstrndx >= sections_.size()) {
    fail(CUDA_ERROR_INVALID_IMAGE, "the image has no section names");
  }
}

const Elf64_Shdr* ElfFile::find_section(std::string_view name) const {
  const Elf64_Shdr& table = sections_[header_.e_shstrndx];
  const std::string_view names = slice(bytes_, table.sh_offset, table.sh_size);
  for (const Elf64_Shdr& section : sections_) {
    if (string_at(names, section.sh_name) == name) return &section;
  }
  return nullptr;
}

std::string_view ElfFile::section(std::string_view name) const {
  const Elf64_Shdr* found = find_section(name);
  return found != nullptr ? slice(bytes_, found->sh_offset, found->sh_size) : std::string_view();
}

std::vector<ElfFile::Symbol> ElfFile::symbols() const {
  const std::string_view table = section(".symtab");
  const std::string_view names = section(".strtab");
  std::vector<Symbol> symbols;
  for (size_t offset = 0; offset < table.size(); offset += sizeof(Elf64_Sym)) {
    const auto symbol = read_at<Elf64_Sym>(table, offset);
    symbols.push_back({.name = string_at(names, symbol.st_name),
                       .type = ELF64_ST_TYPE(symbol.st_info),
                       .value = symbol.st_value,
                       .size = symbol.st_size});
  }
  return symbols;
}

}  // namespace stoker::client::simulator
