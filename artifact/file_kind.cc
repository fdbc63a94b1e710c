#include "artifact/file_kind.h"

#include <algorithm>

namespace stoker::artifact {

namespace {

// A whole zip file ends with this record and its comment. One that is cut short may still hold
// another's, since a .pt2 has its sample inputs in a zip file of their own.
bool has_zip_ending(std::string_view tail) {
  constexpr size_t kRecordSize = 22;
  const size_t start = tail.rfind("PK\x05\x06");
  if (start == std::string_view::npos || tail.size() - start < kRecordSize) return false;
  const auto byte = [&](size_t at) { return size_t{static_cast<unsigned char>(tail[start + at])}; };
  return tail.size() - start == kRecordSize + byte(20) + (byte(21) << 8);
}

}  // namespace

std::string describe_file_kind(std::string_view bytes) {
  constexpr size_t kSample = 1 << 20;
  const std::string_view head = bytes.substr(0, kSample);
  // A zip file lists its members at its end.
  const std::string_view tail = bytes.substr(bytes.size() - head.size());
  const auto lists = [&](std::string_view member) { return tail.find(member) != tail.npos; };

  if (bytes.empty()) return "empty";
  if (head.starts_with("\x89STK")) return "a Stoker bundle";
  if (head.starts_with("PK\x03\x04") || head.starts_with("PK\x05\x06")) {
    if (!has_zip_ending(tail)) return "a zip archive that is cut short";
    if (lists("/aotinductor/")) return "an AOTInductor package";
    if (lists("/archive_format")) return "a torch.export archive";
    if (lists("serialized_exported_program.json")) return "an export of PyTorch 2.7 or earlier";
    if (lists("/constants.pkl")) return "a TorchScript archive";
    if (lists("/data.pkl") || lists("/.data/serialization_id"))
      return "a pickle from torch.save, such as a state_dict";
    return "a zip archive";
  }
  if (head.size() > 8 && head[7] == 0 && head[8] == '{') return "a safetensors file";
  if (head.size() > 1 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5) {
    return "a Python pickle, such as a state_dict";
  }
  // Protocol buffers: the IR version, then the producer's name, the graph or an operator set.
  if (head.size() > 2 && head[0] == 0x08 &&
      (head[2] == 0x12 || head[2] == 0x3a || head[2] == 0x42)) {
    return "an ONNX model";
  }
  if (head.starts_with("\177ELF")) return "a program or a library";
  if (head.starts_with("version https://git-lfs")) return "a Git LFS pointer (run `git lfs pull`)";
  const bool is_text =
      std::none_of(head.begin(), head.end(), [](unsigned char c) { return c < 9; });
  return is_text ? "a text file" : "of an unknown kind";
}

}  // namespace stoker::artifact
