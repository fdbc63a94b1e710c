#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "artifact/digest.h"

// The fields that every cache format is made of. Integers are 64 bits, little-endian.
namespace stoker::artifact {

struct WireFormat {
  std::string_view name;  // For messages.
  std::string_view magic;
  uint64_t version;
};

class WireWriter {
 public:
  explicit WireWriter(const WireFormat& format);

  void integer(uint64_t value);
  void digest(const Digest& value);
  void sized_bytes(std::string_view value);

  std::string_view written() const { return bytes_; }
  std::string finish() && { return std::move(bytes_); }

 private:
  std::string bytes_;
};

// Every method throws `Error`, naming the format, if the bytes do not hold what it asks for.
class WireReader {
 public:
  WireReader(const WireFormat& format, std::string_view bytes);

  uint64_t integer();
  Digest digest();
  std::string_view sized_bytes();
  void expect_end() const;

  std::string_view consumed() const { return bytes_.substr(0, position_); }
  [[noreturn]] void fail(const std::string& problem) const;

 private:
  std::string_view take(uint64_t size);

  std::string_view name_;
  std::string_view bytes_;
  size_t position_ = 0;
};

}  // namespace stoker::artifact
