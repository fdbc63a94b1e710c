#include "artifact/digest.h"

#include "artifact/sha256.h"

namespace stoker::artifact {
namespace {

constexpr std::string_view kHexDigits = "0123456789abcdef";

}  // namespace

Digest Digest::of(std::string_view data) {
  Sha256 hash;
  hash.add(data);
  return hash.finish();
}

Digest Digest::of_fields(std::initializer_list<std::string_view> fields) {
  Sha256 hash;
  for (const std::string_view field : fields) {
    hash.add(std::to_string(field.size()) + ":");
    hash.add(field);
  }
  return hash.finish();
}

std::optional<Digest> Digest::from_hex(std::string_view hex) {
  Digest digest;
  if (hex.size() != 2 * digest.bytes.size()) return std::nullopt;
  for (size_t i = 0; i < hex.size(); ++i) {
    const size_t nibble = kHexDigits.find(hex[i]);
    if (nibble == std::string_view::npos) return std::nullopt;
    digest.bytes[i / 2] = static_cast<uint8_t>(digest.bytes[i / 2] << 4 | nibble);
  }
  return digest;
}

std::string Digest::hex() const {
  return to_hex({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

std::string to_hex(std::string_view bytes) {
  std::string hex;
  hex.reserve(2 * bytes.size());
  for (const unsigned char byte : bytes) {
    hex += kHexDigits[byte >> 4];
    hex += kHexDigits[byte & 15];
  }
  return hex;
}

}  // namespace stoker::artifact
