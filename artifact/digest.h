#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace stoker::artifact {

// A SHA-256 value: the name of a blob, or a cache key.
struct Digest {
  std::array<uint8_t, 32> bytes{};

  static Digest of(std::string_view data);
  // Each field is prefixed with its length, so that no two lists hash the same bytes.
  static Digest of_fields(std::initializer_list<std::string_view> fields);
  // Accepts exactly 64 lower-case hexadecimal digits.
  static std::optional<Digest> from_hex(std::string_view hex);

  std::string hex() const;
  auto operator<=>(const Digest&) const = default;
};

// Two lower-case digits for each byte.
std::string to_hex(std::string_view bytes);

}  // namespace stoker::artifact
