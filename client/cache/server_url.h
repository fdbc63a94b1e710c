#pragma once

#include <string>
#include <string_view>

namespace stoker::client {

struct ServerUrl {
  std::string base;  // With its path prefix, and without a final slash.
  std::string space;
  bool is_loopback = false;

  // Throws `UsageError` unless `text` is http[s]://HOST[:PORT][/PREFIX][/ns/NAMESPACE].
  static ServerUrl parse(std::string_view text);
};

}  // namespace stoker::client
