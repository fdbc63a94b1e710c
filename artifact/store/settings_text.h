#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

// What people type to set up a store or a server: small text files, sizes and durations.
namespace stoker::artifact {

struct TextLine {
  std::string text;   // without the space around it
  std::string place;  // "FILE:LINE", for messages
};

// A file as any editor saves it: a byte-order mark goes, and every line ending becomes "\n".
// These throw `Error`, naming the file.
std::string read_text(const std::filesystem::path& file);
// Leaves out blank lines, and those that start with '#'.
std::vector<TextLine> read_lines(const std::filesystem::path& file);
// A token or a password: one line of ASCII. `what` names it in messages, which never quote it.
std::string read_secret(const std::filesystem::path& file, std::string_view what);

std::string_view trimmed(std::string_view text);
// The parts between any of `separators`, without the empty ones.
std::vector<std::string> split(std::string_view text, std::string_view separators);

// "10G" and "10GiB" count in 1,024s, and "10GB" in 1,000s. Both throw `UsageError`.
uint64_t parse_size(std::string_view text);
// "500ms", "30s", "10m" or "1h". A bare number is seconds.
std::chrono::milliseconds parse_duration(std::string_view text);

// For people: "1.5 GiB", "3.2 min".
std::string format_size(uint64_t bytes);
std::string format_duration(std::chrono::milliseconds duration);

}  // namespace stoker::artifact
