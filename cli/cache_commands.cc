#include "cli/cache_commands.h"

#include <fmt/format.h>

#include <functional>
#include <nlohmann/json.hpp>

#include "artifact/error.h"
#include "artifact/json_text.h"
#include "artifact/store/namespace_name.h"
#include "artifact/store/settings_text.h"
#include "cache_server/auth/tokens.h"
#include "client/cache/open_cache.h"

namespace stoker::cli {
namespace {

using artifact::format_size;
using client::CacheSettings;
using client::ServerClient;
using nlohmann::json;

struct CacheArguments {
  std::optional<std::string> url;
  bool json = false;
  std::optional<std::string> max_size;  // gc
  std::vector<std::string> keys;        // pin, purge
  std::string name;                     // pin
  bool remove = false;                  // pin
};

struct TokenArguments {
  std::string name;
  std::filesystem::path file;
  std::string roles;
  std::string namespaces = "default";
};

constexpr client::Patience kForAnAnswer{.balance = std::chrono::seconds(30)};
constexpr client::Patience kForACollection{.balance = std::chrono::minutes(30)};

// Unlike a build, these commands fail if the server does.
void with_server(const CacheSettings& settings, client::Patience patience,
                 const std::function<void(ServerClient&)>& action) {
  ServerClient server(require_server(settings), settings.access, patience);
  try {
    action(server);
  } catch (const Error& error) {
    throw Error("cache server " + server.url() + ": " + error.what());
  } catch (const json::exception&) {
    throw Error("cache server " + server.url() + ": its answer is not Stoker's");
  }
}

artifact::LocalStore local_store(const CacheSettings& settings) {
  if (!settings.directory) throw Error("there is no local store. Set STOKER_CACHE_DIR.");
  return artifact::LocalStore(*settings.directory, settings.max_local_bytes);
}

std::vector<artifact::Digest> parse_keys(const std::vector<std::string>& texts) {
  std::vector<artifact::Digest> keys;
  for (const std::string& text : texts) {
    const auto key = artifact::Digest::from_hex(text);
    if (!key) {
      throw UsageError("'" + text + "' is not a key, which is 64 hexadecimal digits. `stoker " +
                       "compile --json` gives a model's as model_keys.");
    }
    keys.push_back(*key);
  }
  return keys;
}

std::string hit_rate(uint64_t hits, uint64_t misses) {
  if (hits + misses == 0) return "-";
  return fmt::format("{}% of {}", 100 * hits / (hits + misses), hits + misses);
}

void print_server(const std::string& url, const json& server) {
  constexpr std::string_view kRow = "  {:<16} {:>10} {:>8} {:>14} {:>10} {:>14} {:>9} {:>5}\n";
  fmt::print("Server {}: {} of {}\n", url, format_size(server.at("bytes")),
             format_size(server.at("max_bytes")));
  if (server.at("namespaces").empty()) return;
  fmt::print(kRow, "Namespace", "Space", "Entries", "Hits", "Saved", "Bazel hits", "Conflicts",
             "Pins");
  for (const auto& [name, space] : server.at("namespaces").items()) {
    const auto number = [&](const char* member) { return space.at(member).get<uint64_t>(); };
    fmt::print(kRow, artifact::is_plain_name(name) ? name : "?", format_size(number("bytes")),
               number("entries"), hit_rate(number("hits"), number("misses")),
               artifact::format_duration(std::chrono::milliseconds(number("saved_compile_ms"))),
               hit_rate(number("bazel_hits"), number("bazel_misses")), number("conflicts"),
               space.at("pins").size());
  }
}

void show_statistics(const CacheArguments& arguments) {
  const CacheSettings settings = CacheSettings::from_environment(arguments.url);
  json report = json::object();
  if (settings.directory) {
    const artifact::LocalUsage usage = local_store(settings).usage();
    report["local"] = {{"directory", settings.directory->string()},
                       {"entries", usage.entries},
                       {"blobs", usage.blobs},
                       {"bytes", usage.bytes},
                       {"pinned_bytes", usage.pinned_bytes},
                       {"max_bytes", settings.max_local_bytes}};
    if (!arguments.json) {
      fmt::print("Local store {}: {} of {}, {} entries{}\n", settings.directory->string(),
                 format_size(usage.bytes - usage.pinned_bytes),
                 format_size(settings.max_local_bytes), usage.entries,
                 usage.pinned_bytes == 0
                     ? ""
                     : ", and " + format_size(usage.pinned_bytes) + " of pinned releases");
    }
  }
  if (arguments.url || report.empty() || open_server(settings)) {
    with_server(settings, kForAnAnswer, [&](ServerClient& server) {
      report["server"] = artifact::parse_json(server.statistics());
      if (!arguments.json) print_server(server.url(), report["server"]);
    });
  }
  if (arguments.json) fmt::print("{}\n", report.dump(2, ' ', true, json::error_handler_t::replace));
}

void collect_garbage(const CacheArguments& arguments) {
  const CacheSettings settings = CacheSettings::from_environment(arguments.url);
  std::optional<uint64_t> max_bytes;
  if (arguments.max_size) max_bytes = artifact::parse_size(*arguments.max_size);
  uint64_t freed = 0;
  uint64_t left = 0;
  // Not STOKER_CACHE_URL: whoever tidies their own disk must not empty the team's server.
  if (arguments.url) {
    with_server(settings, kForACollection, [&](ServerClient& server) {
      const json answer = artifact::parse_json(server.collect_garbage(max_bytes));
      freed = answer.at("freed_bytes");
      left = answer.at("bytes");
    });
  } else {
    const artifact::LocalStore store = local_store(settings);
    const uint64_t before = store.usage().bytes;
    left = store.trim(max_bytes.value_or(store.max_bytes())).bytes;
    freed = before - std::min(before, left);
  }
  if (arguments.json) {
    fmt::print("{}\n", json{{"freed_bytes", freed}, {"bytes", left}}.dump(2));
  } else {
    fmt::print("Freed {}, and {} is left.\n", format_size(freed), format_size(left));
  }
}

void pin(const CacheArguments& arguments) {
  if (!artifact::is_plain_name(arguments.name)) {
    throw UsageError(fmt::format("a pin's name has {}.", artifact::kNameRule));
  }
  if (arguments.remove != arguments.keys.empty()) {
    throw UsageError("give the keys to pin, or --remove.");
  }
  const std::vector<artifact::Digest> keys = parse_keys(arguments.keys);
  with_server(CacheSettings::from_environment(arguments.url), kForAnAnswer,
              [&](ServerClient& server) {
                arguments.remove ? server.unpin(arguments.name) : server.pin(arguments.name, keys);
              });
}

void purge(const CacheArguments& arguments) {
  const std::vector<artifact::Digest> keys = parse_keys(arguments.keys);
  with_server(CacheSettings::from_environment(arguments.url), kForAnAnswer,
              [&](ServerClient& server) {
                for (const artifact::Digest& key : keys) server.purge(key);
              });
}

void add_token(const TokenArguments& arguments) {
  fmt::print("{}\n", cache_server::add_token(arguments.file, arguments.name, arguments.roles,
                                             arguments.namespaces));
}

void add_stats(const Command& root) {
  const Command command = root.add("stats", "Show what the local store and the server hold",
                                   "stoker stats --cache http://127.0.0.1:7878");
  CacheArguments& arguments = command.runs(show_statistics);
  command.cache_option(&arguments.url);
  command.json_flag(&arguments.json);
}

void add_gc(const Command& root) {
  const Command command =
      root.add("gc", "Free space in the local store, or on a server", "stoker gc --max-size 1G");
  CacheArguments& arguments = command.runs(collect_garbage);
  command.option("--cache", "URL", &arguments.url, "A server, in place of the local store");
  command.option("--max-size", "SIZE", &arguments.max_size,
                 "How much to keep [default: its limit]");
  command.json_flag(&arguments.json);
}

void add_pin(const Command& root) {
  const Command command = root.add("pin", "Keep entries on a server from eviction",
                                   "stoker pin production $(jq -r '.model_keys[]' report.json)");
  CacheArguments& arguments = command.runs(pin);
  command.option("name", "", &arguments.name, "Replaces any pin of this name").required();
  command.option("keys", "", &arguments.keys, "The model_keys of `stoker compile --json`");
  command.cache_option(&arguments.url);
  command.flag("--remove", &arguments.remove, "Remove the pin");
}

void add_purge(const Command& root) {
  const Command command = root.add("purge", "Remove entries, and their code, from a server",
                                   "stoker purge KEY --cache http://127.0.0.1:7878");
  CacheArguments& arguments = command.runs(purge);
  command.option("keys", "", &arguments.keys, "As a warning or the server's log names them")
      .required();
  command.cache_option(&arguments.url);
}

void add_token_command(const Command& root) {
  const Command command =
      root.add("token", "Print a new token, and add it to a server's file",
               "stoker token ci --tokens tokens.txt --role write,bazel > ci.token");
  TokenArguments& arguments = command.runs(add_token);
  command.option("name", "", &arguments.name, "Whose it is, for the logs").required();
  command.option("--tokens", "FILE", &arguments.file, "The file, which holds only hashes")
      .required();
  command
      .option("--role", "read,write,bazel,agent,deploy,admin", &arguments.roles,
              "One or more, with commas")
      .required();
  command.option("--namespace", "", &arguments.namespaces, "One or more, or * for all")
      .showing_default();
}

}  // namespace

void add_cache_commands(const Command& root) {
  for (const auto add : {add_stats, add_gc, add_pin, add_purge, add_token_command}) add(root);
}

}  // namespace stoker::cli
