#include "artifact/json_text.h"

#include <nlohmann/json.hpp>

#include "artifact/error.h"

namespace stoker::artifact {
namespace {

// A torch.cond inside another adds 7 levels to a .pt2.
constexpr int kMaxNesting = 256;

void check_characters(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    // The library takes this for the end of the text, and would ignore the rest.
    if (c == '\0') throw Error("its JSON holds a zero byte");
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

[[noreturn]] void fail_kind(const char* expected, const nlohmann::json& value) {
  throw Error(std::string("its JSON has ") +
              (value.is_number() ? value.dump() : value.type_name()) + " in place of " + expected);
}

}  // namespace

nlohmann::json parse_json(std::string_view text) {
  check_characters(text);
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    constexpr size_t kShownLength = 300;  // the message quotes a whole token
    throw Error("its JSON is malformed: " + std::string(error.what()).substr(0, kShownLength));
  }
}

int64_t integer_in(const nlohmann::json& value) {
  if (!value.is_number_integer() ||
      (value.is_number_unsigned() && !std::in_range<int64_t>(value.get<uint64_t>()))) {
    fail_kind("a signed 64-bit integer", value);
  }
  return value.get<int64_t>();
}

int small_integer_in(const nlohmann::json& value) {
  const int64_t integer = integer_in(value);
  if (!std::in_range<int>(integer)) fail_kind("a signed 32-bit integer", value);
  return static_cast<int>(integer);
}

const std::vector<nlohmann::json>& list_in(const nlohmann::json& value) {
  if (!value.is_array()) fail_kind("a list", value);
  return value.get_ref<const nlohmann::json::array_t&>();
}

std::pair<const std::string&, const nlohmann::json&> choice_in(const nlohmann::json& value) {
  if (!value.is_object() || value.size() != 1) fail_kind("an object with one member", value);
  return {value.begin().key(), value.begin().value()};
}

}  // namespace stoker::artifact
