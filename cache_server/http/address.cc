#include "cache_server/http/address.h"

#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <charconv>
#include <memory>

#include "artifact/error.h"

namespace stoker::cache_server::http {
namespace {

[[noreturn]] void refuse(std::string_view text, const std::string& problem) {
  throw UsageError("cannot listen on '" + std::string(text) + "': " + problem +
                   ". Write HOST:PORT, such as 127.0.0.1:7878 or [::1]:7878.");
}

std::string resolve(const std::string& host, std::string_view text) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  if (const int code = getaddrinfo(host.c_str(), nullptr, &hints, &list); code != 0) {
    refuse(text, gai_strerror(code));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(list, freeaddrinfo);
  // IPv4 is preferred, so that a server on "localhost" is found at 127.0.0.1.
  const addrinfo* chosen = list;
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = list;
  std::array<char, NI_MAXHOST> ip{};
  const int code = getnameinfo(chosen->ai_addr, chosen->ai_addrlen, ip.data(), ip.size(), nullptr,
                               0, NI_NUMERICHOST);
  if (code != 0) refuse(text, gai_strerror(code));
  return ip.data();
}

}  // namespace

Address Address::parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) refuse(text, "it has no port");
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  } else if (host.find_first_of(":/") != std::string_view::npos) {
    refuse(text, "it is not a host and a port");
  }
  if (host.empty()) refuse(text, "it has no host");

  const std::string_view digits = text.substr(colon + 1);
  uint16_t port = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), port);
  if (error != std::errc() || end != digits.data() + digits.size()) {
    refuse(text, "the port is not a number from 0 to 65535");
  }
  return {.ip = resolve(std::string(host), text), .port = port};
}

bool Address::is_loopback() const { return ip.starts_with("127.") || ip == "::1"; }

std::string Address::to_string() const {
  const bool is_ipv6 = ip.find(':') != std::string::npos;
  return (is_ipv6 ? "[" + ip + "]" : ip) + ":" + std::to_string(port);
}

}  // namespace stoker::cache_server::http
