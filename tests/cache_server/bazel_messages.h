#pragma once

#include <string>

#include "artifact/digest.h"

// Writes the few messages of remote_execution.proto that the server reads.
namespace stoker::test {

inline std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

inline std::string field(int number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

inline std::string digest_message(const std::string& contents) {
  return field(1, artifact::Digest::of(contents).hex()) + varint(2 << 3) + varint(contents.size());
}

// An OutputFile, or a FileNode.
inline std::string file_message(const std::string& contents) {
  return field(1, "a/name") + field(2, digest_message(contents));
}

inline std::string tree_message(const std::string& in_root, const std::string& in_child) {
  return field(1, field(1, file_message(in_root))) + field(2, field(1, file_message(in_child)));
}

inline std::string action_result(const std::string& file, const std::string& tree,
                                 const std::string& out, const std::string& err) {
  return field(2, file_message(file)) + field(2, file_message("")) +
         field(3, field(3, digest_message(tree))) + field(6, digest_message(out)) +
         field(8, digest_message(err));
}

}  // namespace stoker::test
