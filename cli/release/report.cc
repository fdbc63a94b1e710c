#include "cli/release/report.h"

#include <fmt/format.h>
#include <unistd.h>

#include "artifact/store/namespace_name.h"
#include "artifact/store/settings_text.h"

namespace stoker::cli {

using artifact::format_size;
using nlohmann::json;

void ReleaseArguments::add_flags_to(const Command& command) {
  command.cache_option(&cache_url);
  command.json_flag(&json);
}

client::CacheSettings ReleaseArguments::settings() const {
  return client::CacheSettings::from_environment(cache_url);
}

ProgressBar::~ProgressBar() {
  if (is_shown_) std::fputs("\r\033[K", stderr);
}

client::OnProgress ProgressBar::callback() {
  if (isatty(STDERR_FILENO) == 0) return {};
  return [this](const client::Progress& progress) {
    constexpr size_t kWidth = 30;
    if (progress.total_bytes == 0) return;
    is_shown_ = true;
    fmt::print(stderr, "\r\033[K[{:<{}}] {} of {}",
               std::string(kWidth * progress.bytes / progress.total_bytes, '#'), kWidth,
               format_size(progress.bytes), format_size(progress.total_bytes));
  };
}

void warn(const std::string& warning) { fmt::print(stderr, "stoker: warning: {}\n", warning); }

void print_json(const json& report) {
  fmt::print("{}\n", report.dump(2, ' ', true, json::error_handler_t::replace));
}

json report_of(const artifact::ReleaseReference& reference, const client::Progress& transferred) {
  return {{"namespace", reference.space},
          {"name", reference.name},
          {"tag", reference.tag.empty() ? json() : json(reference.tag)},
          {"digest", reference.digest ? json(digest_text(*reference.digest)) : json()},
          {"transferred_blobs", transferred.blobs},
          {"transferred_bytes", transferred.wire_bytes}};
}

std::string describe(const client::Progress& transferred) {
  if (transferred.blobs == 0) return "nothing";
  return fmt::format("{} blob{}, {}", transferred.blobs, transferred.blobs == 1 ? "" : "s",
                     format_size(transferred.wire_bytes));
}

std::string short_text(artifact::ReleaseReference reference) {
  if (reference.space == artifact::kDefaultNamespace) reference.space.clear();
  return reference.text();
}

void print_pushed(const client::Pushed& pushed, bool as_json) {
  fmt::print(stderr, "{}: uploaded {}\n", short_text(pushed.reference.unresolved()),
             describe(pushed.transferred));
  if (pushed.previous && pushed.previous != pushed.reference.digest) {
    artifact::ReleaseReference previous = pushed.reference.without_tag();
    previous.digest = pushed.previous;
    fmt::print(stderr, "The tag has moved. To move it back: stoker release tag {} {}\n",
               short_text(previous), pushed.reference.tag);
  }
  if (pushed.reference.tag.empty()) {
    warn("the server may evict a release that has no tag. `stoker release tag` gives it one.");
  }
  if (!as_json) return fmt::print("{}\n", short_text(pushed.reference.without_tag()));
  json report = report_of(pushed.reference, pushed.transferred);
  report["previous"] = pushed.previous ? json(digest_text(*pushed.previous)) : json();
  print_json(report);
}

}  // namespace stoker::cli
