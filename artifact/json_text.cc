#include "artifact/json_text.h"

#include <nlohmann/json.hpp>

#include "artifact/error.h"

namespace stoker::artifact {
namespace {

// A torch.cond inside another adds 7 levels to a .pt2.
constexpr int kMaxNesting = 256;

void check_nesting(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      quoted = !quoted;
    } else if (quoted) {
      if (c == '\\') ++i;
    } else if (c == ']' || c == '}') {
      --depth;
    } else if ((c == '[' || c == '{') && ++depth > kMaxNesting) {
      throw Error("its JSON is nested more than " + std::to_string(kMaxNesting) + " levels deep");
    }
  }
}

}  // namespace

nlohmann::json parse_json(std::string_view text) {
  check_nesting(text);
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    throw Error(std::string("its JSON is malformed: ") + error.what());
  }
}

}  // namespace stoker::artifact
