#include "cache_server/storage/redis_address.h"

#include <charconv>

#include "artifact/error.h"
#include "artifact/store/settings_text.h"

namespace stoker::cache_server {
namespace {

constexpr size_t kNone = std::string_view::npos;

// The URL is not repeated, since it may hold a password.
[[noreturn]] void refuse(const std::string& problem) {
  throw UsageError("the Redis URL " + problem +
                   ". Write redis://HOST:6379, rediss://HOST:6379 for TLS, or "
                   "redis+sentinel://HOST:26379,HOST:26379/MASTER.");
}

int number_in(std::string_view text, int base, const char* what) {
  uint16_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  if (error != std::errc() || end != text.data() + text.size()) {
    refuse(std::string("has a malformed ") + what);
  }
  return number;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '%') {
      decoded += static_cast<char>(number_in(text.substr(i + 1, 2), 16, "% escape"));
      i += 2;
    } else {
      decoded += text[i];
    }
  }
  return decoded;
}

RedisHost parse_host(std::string_view text, int default_port) {
  RedisHost host{.port = default_port};
  if (const size_t colon = text.rfind(':'); colon != kNone && !text.ends_with(']')) {
    host.port = number_in(text.substr(colon + 1), 10, "port");
    text = text.substr(0, colon);
  }
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  if (text.empty()) refuse("has no host");
  host.name = text;
  return host;
}

}  // namespace

RedisAddress RedisAddress::parse(std::string_view url) {
  RedisAddress address;
  const size_t scheme_end = url.find("://");
  std::string_view scheme = url.substr(0, scheme_end);
  const bool uses_sentinel = scheme.ends_with("+sentinel");
  if (uses_sentinel) scheme = scheme.substr(0, scheme.rfind('+'));
  if (scheme_end == kNone || (scheme != "redis" && scheme != "rediss"))
    refuse("has no known scheme");
  address.uses_tls = scheme == "rediss";
  url.remove_prefix(scheme_end + 3);

  if (const size_t at = url.rfind('@'); at != kNone) {
    const std::string_view account = url.substr(0, at);
    const size_t colon = account.find(':');
    address.user = percent_decoded(account.substr(0, colon));
    if (colon != kNone) address.password = percent_decoded(account.substr(colon + 1));
    url.remove_prefix(at + 1);
  }
  const size_t slash = std::min(url.find('/'), url.size());
  for (const std::string& host : artifact::split(url.substr(0, slash), ",")) {
    address.hosts.push_back(parse_host(host, uses_sentinel ? 26379 : 6379));
  }
  if (address.hosts.empty()) refuse("has no host");
  if (address.hosts.size() > 1 && !uses_sentinel) refuse("has several hosts, but no +sentinel");

  const std::vector<std::string> path = artifact::split(url.substr(slash), "/");
  size_t next = 0;
  if (uses_sentinel) {
    if (path.empty()) refuse("does not name the master");
    address.master_name = path[next++];
  }
  if (next < path.size()) address.database = number_in(path[next++], 10, "database number");
  if (next < path.size()) refuse("has too long a path");
  return address;
}

}  // namespace stoker::cache_server
