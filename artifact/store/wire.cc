#include "artifact/store/wire.h"

#include <algorithm>

#include "artifact/error.h"

namespace stoker::artifact {

WireWriter::WireWriter(const WireFormat& format) : bytes_(format.magic) { integer(format.version); }

void WireWriter::integer(uint64_t value) {
  for (int shift = 0; shift < 64; shift += 8) bytes_ += static_cast<char>(value >> shift);
}

void WireWriter::digest(const Digest& value) {
  bytes_.append(reinterpret_cast<const char*>(value.bytes.data()), value.bytes.size());
}

void WireWriter::sized_bytes(std::string_view value) {
  integer(value.size());
  bytes_ += value;
}

WireReader::WireReader(const WireFormat& format, std::string_view bytes)
    : name_(format.name), bytes_(bytes) {
  if (take(format.magic.size()) != format.magic) {
    fail("does not start with " + std::string(format.magic));
  }
  if (const uint64_t version = integer(); version != format.version) {
    fail("has format version " + std::to_string(version) + ", but this Stoker reads version " +
         std::to_string(format.version));
  }
}

uint64_t WireReader::integer() {
  const std::string_view field = take(sizeof(uint64_t));
  uint64_t value = 0;
  for (size_t i = 0; i < field.size(); ++i) {
    value |= uint64_t{static_cast<uint8_t>(field[i])} << (8 * i);
  }
  return value;
}

Digest WireReader::digest() {
  Digest value;
  std::ranges::copy(take(value.bytes.size()), value.bytes.begin());
  return value;
}

std::string_view WireReader::sized_bytes() { return take(integer()); }

void WireReader::expect_end() const {
  if (position_ != bytes_.size()) fail("is followed by other bytes");
}

void WireReader::fail(const std::string& problem) const {
  throw Error("the " + std::string(name_) + " " + problem);
}

std::string_view WireReader::take(uint64_t size) {
  if (size > bytes_.size() - position_) fail("is cut short");
  position_ += size;
  return bytes_.substr(position_ - size, size);
}

}  // namespace stoker::artifact
