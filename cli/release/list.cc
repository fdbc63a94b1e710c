#include "cli/release/list.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "artifact/json_text.h"
#include "artifact/store/namespace_name.h"
#include "artifact/store/settings_text.h"
#include "cli/release/report.h"
#include "client/release/local_space.h"

namespace stoker::cli {
namespace {

using nlohmann::json;
using Row = std::vector<std::string>;

// Its namespace and its name may each be empty.
artifact::ReleaseReference parse_filter(const std::string& text) {
  const size_t slash = text.find('/');
  artifact::ReleaseReference filter{
      .space = slash == std::string::npos ? "" : text.substr(0, slash),
      .name = text.substr(slash + 1)};
  for (const std::string& part : {filter.space, filter.name}) {
    if (!part.empty() && !artifact::is_plain_name(part)) {
      throw UsageError("'" + text +
                       "' is not a release's name. Write [NAMESPACE/]NAME, with no tag.");
    }
  }
  return filter;
}

std::string joined(const json& list) {
  const auto words = list.get<std::vector<std::string>>();
  return words.empty() ? "-" : fmt::to_string(fmt::join(words, ","));
}

void print_table(std::vector<Row> rows) {
  if (rows.size() == 1) return fmt::print(stderr, "No releases.\n");
  std::vector<size_t> widths(rows.front().size());
  for (Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      // A server's words must not steer the terminal.
      std::ranges::replace_if(row[i], [](unsigned char c) { return c < ' '; }, '?');
      if (i + 1 < row.size()) widths[i] = std::max(widths[i], row[i].size() + 2);
    }
  }
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) fmt::print("{:<{}}", row[i], widths[i]);
    fmt::print("\n");
  }
}

Row row_of(const json& release) {
  json models = json::array();
  for (const auto& [name, model] : release.at("models").items()) models.push_back(name);
  const std::chrono::sys_seconds pushed(
      std::chrono::seconds(release.at("pushed_ms").get<int64_t>() / 1000));
  return {release.at("name"),
          joined(release.at("tags")),
          fmt::format("{:%F %R}", pushed),
          artifact::format_size(release.at("bytes")),
          release.at("signers").empty() ? "no" : "yes",
          joined(models),
          release.at("digest")};
}

}  // namespace

void list_on_server(const std::string& filter, const client::CacheSettings& settings,
                    bool as_json) {
  const artifact::ReleaseReference wanted = parse_filter(filter);
  const std::string answer = client::Registry(settings, wanted.space).list(wanted.name);
  std::vector<Row> rows{{"Name", "Tags", "Pushed (UTC)", "Size", "Signed", "Models", "Digest"}};
  json report;
  try {
    report = artifact::parse_json(answer);
    for (const json& release : report.at("releases")) rows.push_back(row_of(release));
  } catch (const std::exception&) {
    throw Error("the cache server's answer is not Stoker's");
  }
  as_json ? print_json(report) : print_table(rows);
}

void list_local(const std::string& filter, const client::CacheSettings& settings, bool as_json) {
  const artifact::ReleaseReference wanted = parse_filter(filter);
  const artifact::LocalReleases local = client::local_releases(settings);
  std::vector<artifact::SignedRelease> held = local.list();
  std::ranges::sort(held, {}, &artifact::SignedRelease::reference);
  json releases = json::array();
  std::vector<Row> rows{{"Namespace", "Name", "Tags", "Pinned by", "Digest"}};
  for (const artifact::SignedRelease& release : held) {
    const artifact::ReleaseReference& reference = release.reference;
    if (!wanted.space.empty() && wanted.space != reference.space) continue;
    if (!wanted.name.empty() && wanted.name != reference.name) continue;
    std::set<std::string> tags;
    std::set<std::string> holders;
    for (const artifact::ReleaseReference& tag : local.tags()) {
      if (tag.without_tag() == reference) tags.insert(tag.tag);
    }
    for (const artifact::LocalPin& pin : local.pins()) {
      if (pin.reference.without_tag() == reference) holders.insert(pin.holder);
    }
    const std::string digest = digest_text(release.digest());
    rows.push_back({reference.space, reference.name, joined(tags), joined(holders), digest});
    releases.push_back({{"namespace", reference.space},
                        {"name", reference.name},
                        {"digest", digest},
                        {"tags", tags},
                        {"pinned_by", holders}});
  }
  as_json ? print_json({{"releases", releases}}) : print_table(rows);
}

}  // namespace stoker::cli
