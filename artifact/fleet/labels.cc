#include "artifact/fleet/labels.h"

#include <algorithm>

#include "artifact/error.h"
#include "artifact/store/settings_text.h"

namespace stoker::artifact::fleet {
namespace {

// The longest host name, and so the longest name of a Kubernetes node.
constexpr size_t kMaxNameBytes = 253;
constexpr size_t kMaxLabelBytes = 128;

bool is_word(std::string_view text, size_t max_bytes, std::string_view punctuation) {
  const auto is_alphanumeric = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
  };
  return !text.empty() && text.size() <= max_bytes && is_alphanumeric(text[0]) &&
         std::ranges::all_of(text, [&](char c) {
           return is_alphanumeric(c) || punctuation.find(c) != std::string_view::npos;
         });
}

}  // namespace

void check_node_name(std::string_view name) {
  if (is_word(name, kMaxNameBytes, "._-")) return;
  throw UsageError("a node's name has up to " + std::to_string(kMaxNameBytes) +
                   " letters, digits, '.', '_' and '-', starting with a letter or a digit.");
}

void check_labels(const Labels& labels) {
  if (labels.size() > kMaxLabels) {
    throw UsageError("there may be at most " + std::to_string(kMaxLabels) + " labels.");
  }
  for (const auto& [key, value] : labels) {
    if (is_word(key, kMaxLabelBytes, "._-/") && is_word(value, kMaxLabelBytes, "._-/")) continue;
    throw UsageError("a label is KEY=VALUE, each of 1 to " + std::to_string(kMaxLabelBytes) +
                     " letters, digits, '.', '_', '-' and '/', starting with a letter or a digit.");
  }
}

Labels parse_labels(std::span<const std::string> texts) {
  Labels labels;
  for (const std::string& text : texts) {
    const std::vector<std::string> pairs = split(text, ",");
    // An unset variable in a script must not select the whole fleet.
    if (pairs.empty()) throw UsageError("it has no value. Write KEY=VALUE.");
    for (const std::string_view pair : pairs) {
      const size_t equals = pair.find('=');
      if (equals == std::string_view::npos) {
        throw UsageError("'" + std::string(pair) + "' is not KEY=VALUE.");
      }
      const std::string key(trimmed(pair.substr(0, equals)));
      const std::string value(trimmed(pair.substr(equals + 1)));
      if (labels.emplace(key, value).first->second != value) {
        throw UsageError("'" + key + "' is given two values, but a node has only one.");
      }
    }
  }
  check_labels(labels);
  return labels;
}

std::string to_string(const Labels& labels) {
  std::string text;
  for (const auto& [key, value] : labels) {
    text.append(text.empty() ? "" : ",").append(key).append("=").append(value);
  }
  return text;
}

bool matches(const Labels& selector, const Labels& labels) {
  return std::ranges::includes(labels, selector);
}

}  // namespace stoker::artifact::fleet
