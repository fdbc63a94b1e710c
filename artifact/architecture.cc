#include "artifact/architecture.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <set>

#include "artifact/error.h"

namespace stoker::artifact {

std::string Architecture::name() const {
  return "sm_" + std::to_string(number) + (suffix ? std::string(1, suffix) : "");
}

bool Architecture::cubin_runs_on(Architecture device) const {
  if (suffix == 'a') return device.number == number;
  return device.number / 10 == number / 10 && device.number >= number;
}

bool Architecture::ptx_runs_on(Architecture device) const {
  return suffix ? cubin_runs_on(device) : device.number >= number;
}

Architecture parse_architecture(std::string_view text) {
  std::string spelling(text);
  for (char& c : spelling) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  // Every bundle has PTX, so asking for it changes nothing.
  if (spelling.ends_with("+ptx")) spelling.resize(spelling.size() - 4);
  for (const std::string_view prefix : {"sm_", "sm-", "sm", "compute_"}) {
    if (spelling.starts_with(prefix)) spelling.erase(0, prefix.size());
  }
  Architecture architecture;
  if (spelling.ends_with('a') || spelling.ends_with('f')) {
    architecture.suffix = spelling.back();
    spelling.pop_back();
  }
  if (spelling.size() >= 3 && spelling[spelling.size() - 2] == '.') {
    spelling.erase(spelling.size() - 2, 1);
  }
  const char* const end = spelling.data() + spelling.size();
  if (std::from_chars(spelling.data(), end, architecture.number).ptr != end ||
      architecture.number < 10 || architecture.number > 999) {
    throw UsageError("\"" + std::string(text) +
                     "\" is not a GPU architecture. Write one like sm_90 or 9.0; `nvidia-smi "
                     "--query-gpu=compute_cap --format=csv` shows a machine's.");
  }
  return architecture;
}

std::vector<Architecture> parse_architectures(std::string_view text) {
  std::set<Architecture> found;
  while (!text.empty()) {
    const size_t length = std::min(text.find_first_of(",; \t\r\n"), text.size());
    if (length > 0) found.insert(parse_architecture(text.substr(0, length)));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  if (found.empty()) throw UsageError("no GPU architecture was given. Name one, such as sm_90.");
  return {found.begin(), found.end()};
}

std::string to_string(const std::vector<Architecture>& architectures) {
  std::string text;
  for (const Architecture& architecture : architectures) {
    text += (text.empty() ? "" : ", ") + architecture.name();
  }
  return text;
}

}  // namespace stoker::artifact
