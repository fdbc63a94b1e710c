#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace stoker::cache_server::http {

// Where a server listens.
struct Address {
  std::string ip;     // Numeric, without brackets.
  uint16_t port = 0;  // 0 asks for any free port.

  // Takes HOST:PORT or [IPV6]:PORT, and resolves a name. Throws `UsageError`.
  static Address parse(std::string_view text);

  bool is_loopback() const;
  std::string to_string() const;
};

}  // namespace stoker::cache_server::http
