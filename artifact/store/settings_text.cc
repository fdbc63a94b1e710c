#include "artifact/store/settings_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <fstream>
#include <optional>

#include "artifact/error.h"
#include "artifact/store/store_file.h"

namespace stoker::artifact {
namespace {

constexpr size_t kMaxTextBytes = 16 << 20;
constexpr std::string_view kSizePrefixes = "KMGTP";

struct Quantity {
  double number = 0;
  std::string unit;  // in upper case
};

std::optional<Quantity> parse_quantity(std::string_view text) {
  text = trimmed(text);
  Quantity quantity;
  const char* const end = text.data() + text.size();
  const auto [rest, error] =
      std::from_chars(text.data(), end, quantity.number, std::chars_format::fixed);
  if (error != std::errc() || !std::isdigit(static_cast<unsigned char>(text[0]))) return {};
  for (const unsigned char c : trimmed({rest, end})) {
    quantity.unit += static_cast<char>(std::toupper(c));
  }
  return quantity;
}

std::optional<double> bytes_in(std::string_view unit) {
  if (unit.empty() || unit == "B") return 1;
  const size_t prefix = kSizePrefixes.find(unit[0]);
  const std::string_view rest = unit.substr(1);
  if (prefix == std::string_view::npos) return std::nullopt;
  if (rest == "B") return std::pow(1000, prefix + 1);
  if (rest.empty() || rest == "I" || rest == "IB") return std::pow(1024, prefix + 1);
  return std::nullopt;
}

}  // namespace

std::string read_text(const std::filesystem::path& file) {
  // Not mapped, since a server reads these while an editor may be cutting them short.
  std::ifstream stream(file, std::ios::binary);
  std::string bytes;
  std::array<char, 4096> chunk{};
  while (stream && bytes.size() <= kMaxTextBytes) {
    stream.read(chunk.data(), chunk.size());
    bytes.append(chunk.data(), stream.gcount());
  }
  if (bytes.size() > kMaxTextBytes || bytes.find('\0') != std::string::npos) {
    throw Error(file.string() + " is not a small text file. If it is UTF-16, save it as UTF-8");
  }
  if (!stream.eof()) throw_file_error("read", file);

  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string text;
  for (size_t i = bytes.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0; i < bytes.size();
       ++i) {
    if (bytes[i] != '\r') {
      text += bytes[i];
    } else if (bytes[i + 1] != '\n') {
      text += '\n';
    }
  }
  return text;
}

std::vector<TextLine> read_lines(const std::filesystem::path& file) {
  const std::string text = read_text(file);
  std::vector<TextLine> lines;
  for (size_t start = 0, number = 1; start < text.size(); ++number) {
    const size_t end = std::min(text.find('\n', start), text.size());
    const std::string_view line = trimmed(std::string_view(text).substr(start, end - start));
    if (!line.empty() && !line.starts_with('#')) {
      lines.push_back({std::string(line), file.string() + ":" + std::to_string(number)});
    }
    start = end + 1;
  }
  return lines;
}

std::string read_secret(const std::filesystem::path& file, std::string_view what) {
  std::string secret(trimmed(read_text(file)));
  if (secret.empty() || !std::ranges::all_of(secret, [](char c) { return c >= ' ' && c <= '~'; })) {
    throw Error(
        fmt::format("the {} file {} must hold one line of ASCII text", what, file.string()));
  }
  return secret;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> parts;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of(separators, start), text.size());
    if (end > start) parts.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

uint64_t parse_size(std::string_view text) {
  const std::optional<Quantity> quantity = parse_quantity(text);
  const std::optional<double> unit = quantity ? bytes_in(quantity->unit) : std::nullopt;
  if (!unit || quantity->number * *unit >= 0x1p62) {
    throw UsageError(fmt::format("'{}' is not a size. Write 500M, 10G, 10GB or 10GiB.", text));
  }
  return static_cast<uint64_t>(quantity->number * *unit);
}

std::chrono::milliseconds parse_duration(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, double>, 6> kUnits{
      {{"MS", 1}, {"", 1e3}, {"S", 1e3}, {"M", 60e3}, {"MIN", 60e3}, {"H", 3600e3}}};
  if (const std::optional<Quantity> quantity = parse_quantity(text)) {
    for (const auto& [unit, milliseconds] : kUnits) {
      const double count = quantity->number * milliseconds;
      if (unit == quantity->unit && count < 1e12) {
        return std::chrono::milliseconds(std::llround(count));
      }
    }
  }
  throw UsageError(fmt::format("'{}' is not a duration. Write 500ms, 30s, 10m or 1h.", text));
}

std::string format_size(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double number = static_cast<double>(bytes) / 1024;
  size_t prefix = 0;
  for (; number >= 1024 && prefix + 1 < kSizePrefixes.size(); ++prefix) number /= 1024;
  return fmt::format("{:.1f} {}iB", number, kSizePrefixes[prefix]);
}

std::string format_duration(std::chrono::milliseconds duration) {
  const double seconds = std::chrono::duration<double>(duration).count();
  if (seconds < 120) return fmt::format("{:.1f} s", seconds);
  return seconds < 7200 ? fmt::format("{:.1f} min", seconds / 60)
                        : fmt::format("{:.1f} h", seconds / 3600);
}

}  // namespace stoker::artifact
