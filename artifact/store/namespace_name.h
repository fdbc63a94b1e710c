#pragma once

#include <algorithm>
#include <string_view>

// A server keeps each namespace's entries and blobs apart. A URL names one by ending in /ns/NAME.
namespace stoker::artifact {

inline constexpr std::string_view kDefaultNamespace = "default";
inline constexpr std::string_view kNameRule =
    "up to 64 lower-case letters, digits, '.', '_' and '-', starting with a letter or a digit";

// For namespaces and pins. Such a name is safe in a path, a URL and an object's name.
inline bool is_plain_name(std::string_view name) {
  const auto is_alphanumeric = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9');
  };
  return !name.empty() && name.size() <= 64 && is_alphanumeric(name[0]) &&
         std::ranges::all_of(
             name, [&](char c) { return is_alphanumeric(c) || c == '.' || c == '_' || c == '-'; });
}

// The namespace of a path prefix such as "/cache/ns/vision". It may not be a plain name.
inline std::string_view namespace_of(std::string_view prefix) {
  while (prefix.ends_with('/')) prefix.remove_suffix(1);
  const size_t name = prefix.rfind('/') + 1;
  return prefix.substr(0, name).ends_with("/ns/") ? prefix.substr(name) : kDefaultNamespace;
}

}  // namespace stoker::artifact
