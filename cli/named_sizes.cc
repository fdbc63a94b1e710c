#include "cli/named_sizes.h"

#include <fmt/format.h>

#include <charconv>
#include <ranges>

#include "artifact/error.h"

namespace stoker::cli {
namespace {

std::string_view trimmed(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

// False unless `item` is NAME=SIZE, with a new name.
bool add_size(std::string_view item, NamedSizes& sizes) {
  const size_t equals = item.find('=');
  if (equals == std::string_view::npos) return false;
  const std::string_view name = trimmed(item.substr(0, equals));
  const std::string_view number = trimmed(item.substr(equals + 1));
  const char* const end = number.data() + number.size();
  int64_t size = -1;
  return !name.empty() && std::from_chars(number.data(), end, size).ptr == end && size >= 0 &&
         sizes.emplace(name, size).second;
}

}  // namespace

NamedSizes parse_named_sizes(std::string_view flag, std::string_view text) {
  NamedSizes sizes;
  bool is_readable = !text.empty();
  for (const auto item : std::views::split(text, ',')) {
    is_readable &= add_size({item.begin(), item.end()}, sizes);
  }
  if (!is_readable) {
    throw UsageError(
        fmt::format("cannot read {} \"{}\". Write it like batch=3,seq=7.", flag, text));
  }
  return sizes;
}

}  // namespace stoker::cli
