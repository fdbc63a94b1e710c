#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace stoker::artifact {

// Throws `Error` for malformed text, and for nesting so deep that code which recurses over the
// result could run out of stack.
nlohmann::json parse_json(std::string_view text);

// These throw `Error` for a value of another kind. The library's own accessors wrap an integer that
// is too large, and iterate over null as over an empty list.
int64_t integer_in(const nlohmann::json& value);
int small_integer_in(const nlohmann::json& value);
const std::vector<nlohmann::json>& list_in(const nlohmann::json& value);
// An object with one member, which is how an export writes a union.
std::pair<const std::string&, const nlohmann::json&> choice_in(const nlohmann::json& value);

}  // namespace stoker::artifact
