#include "cache_server/bazel_cache/action_result.h"

#include "artifact/error.h"

namespace stoker::cache_server {
namespace {

using artifact::BlobRef;

struct Field {
  uint64_t number = 0;
  uint64_t integer = 0;
  std::string_view bytes;
};

[[noreturn]] void fail(const char* problem) {
  throw Error(std::string("the protocol buffer ") + problem);
}

std::string_view take(std::string_view& rest, uint64_t size) {
  if (size > rest.size()) fail("is cut short");
  const std::string_view taken = rest.substr(0, size);
  rest.remove_prefix(size);
  return taken;
}

uint64_t take_varint(std::string_view& rest) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(take(rest, 1)[0]);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  fail("has too long an integer");
}

template <typename Visit>
void for_each_field(std::string_view message, const Visit& visit) {
  enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };
  while (!message.empty()) {
    const uint64_t tag = take_varint(message);
    Field field{.number = tag >> 3};
    if (field.number == 0) fail("has a field without a number");
    switch (tag & 7) {
      case kVarint:
        field.integer = take_varint(message);
        break;
      case kFixed64:
        take(message, 8);
        break;
      case kSized:
        field.bytes = take(message, take_varint(message));
        break;
      case kFixed32:
        take(message, 4);
        break;
      default:
        fail("has a field of an unknown type");
    }
    visit(field);
  }
}

void add_digest(std::string_view message, std::vector<BlobRef>& blobs) {
  std::string_view hash;
  uint64_t size = 0;
  for_each_field(message, [&](const Field& field) {
    if (field.number == 1) hash = field.bytes;
    if (field.number == 2) size = field.integer;
  });
  if (size == 0) return;
  const auto digest = artifact::Digest::from_hex(hash);
  if (!digest) fail("has a digest that is not SHA-256");
  blobs.push_back({*digest, size});
}

void add_digest_at(uint64_t number, std::string_view message, std::vector<BlobRef>& blobs) {
  for_each_field(message, [&](const Field& field) {
    if (field.number == number) add_digest(field.bytes, blobs);
  });
}

}  // namespace

ActionOutputs read_action_result(std::string_view message) {
  enum : uint8_t { kOutputFiles = 2, kOutputDirectories = 3, kStdout = 6, kStderr = 8 };
  enum : uint8_t { kDigestOfFile = 2, kTreeOfDirectory = 3 };
  ActionOutputs outputs;
  for_each_field(message, [&](const Field& field) {
    if (field.number == kOutputFiles) add_digest_at(kDigestOfFile, field.bytes, outputs.files);
    if (field.number == kOutputDirectories) {
      add_digest_at(kTreeOfDirectory, field.bytes, outputs.trees);
    }
    if (field.number == kStdout || field.number == kStderr) add_digest(field.bytes, outputs.files);
  });
  return outputs;
}

std::vector<BlobRef> read_tree(std::string_view message) {
  enum : uint8_t { kRoot = 1, kChildren = 2 };
  enum : uint8_t { kFilesOfDirectory = 1, kDigestOfFile = 2 };
  std::vector<BlobRef> files;
  for_each_field(message, [&](const Field& directory) {
    if (directory.number != kRoot && directory.number != kChildren) return;
    for_each_field(directory.bytes, [&](const Field& node) {
      if (node.number == kFilesOfDirectory) add_digest_at(kDigestOfFile, node.bytes, files);
    });
  });
  return files;
}

}  // namespace stoker::cache_server
