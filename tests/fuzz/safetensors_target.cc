#include <cstring>

#include "artifact/error.h"
#include "artifact/file.h"
#include "client/runtime/safetensors.h"
#include "tests/fuzz/target.h"

namespace stoker::fuzz {
namespace {

std::string file_of(const std::string& header, const std::string& data) {
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + header + data;
}

std::vector<std::string> seeds() {
  return {file_of(R"({"__metadata__": {"format": "pt"},
                      "a": {"dtype": "F32", "shape": [1, 3], "data_offsets": [0, 12]},
                      "b": {"dtype": "U8", "shape": [], "data_offsets": [12, 13]},
                      "c": {"dtype": "I64", "shape": [0, 7], "data_offsets": [13, 13]}})",
                  "thirteen byte")};
}

std::string mutate(const std::string& input, Mutator& mutator) {
  uint64_t size = 0;
  if (input.size() < sizeof size) return mutator.bytes(input);
  std::memcpy(&size, input.data(), sizeof size);
  if (size > input.size() - sizeof size || mutator.one_in(8)) return mutator.bytes(input);
  return file_of(mutator.json(input.substr(sizeof size, size)), input.substr(sizeof size + size));
}

void read(const std::filesystem::path& input) {
  const std::string file = artifact::read_file(input);
  for (const auto& [name, tensor] : client::parse_safetensors(file)) {
    int64_t size = size_of(tensor.dtype);
    for (const int64_t factor : tensor.sizes) size *= factor;
    ensure(std::ssize(std::string(tensor.bytes)) == size, "a tensor has the wrong bytes");
  }
}

}  // namespace

Target safetensors_target() { return {"safetensors", seeds, mutate, read}; }

}  // namespace stoker::fuzz
