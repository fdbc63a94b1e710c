#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

// How nodes are named, and how some of them are picked out.
namespace stoker::artifact::fleet {

// A node's labels, or a selector: the labels that a node must all have.
using Labels = std::map<std::string, std::string>;

inline constexpr size_t kMaxLabels = 32;

// These throw `UsageError`. What they accept is safe in a URL and on a terminal.
void check_node_name(std::string_view name);
void check_labels(const Labels& labels);
// Each text is "KEY=VALUE", or several with commas between.
Labels parse_labels(std::span<const std::string> texts);

std::string to_string(const Labels& labels);
bool matches(const Labels& selector, const Labels& labels);

}  // namespace stoker::artifact::fleet
