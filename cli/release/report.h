#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "cli/command.h"
#include "client/release/push.h"

// What the release commands have in common.
namespace stoker::cli {

struct ReleaseArguments {
  std::string reference;
  std::optional<std::string> cache_url;
  bool json = false;

  void add_flags_to(const Command& command);
  client::CacheSettings settings() const;
};

// On a terminal, until it is destroyed.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  client::OnProgress callback();

 private:
  bool is_shown_ = false;
};

void warn(const std::string& warning);
void print_json(const nlohmann::json& report);

// Says which release it is, and what was moved.
nlohmann::json report_of(const artifact::ReleaseReference& reference,
                         const client::Progress& transferred);
// "3 blobs, 1.5 MiB", or "nothing".
std::string describe(const client::Progress& transferred);
// Without the default namespace.
std::string short_text(artifact::ReleaseReference reference);

void print_pushed(const client::Pushed& pushed, bool as_json);

}  // namespace stoker::cli
