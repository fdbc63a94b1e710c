#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace stoker::artifact {

// Throws `Error` for malformed text, and for nesting so deep that code which recurses over the
// result could run out of stack.
nlohmann::json parse_json(std::string_view text);

}  // namespace stoker::artifact
