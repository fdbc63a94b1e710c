#include "cli/serve/settings.h"

#include <algorithm>
#include <charconv>

#include "artifact/error.h"
#include "artifact/store/settings_text.h"

namespace stoker::cli {
namespace {

using Value = const std::string&;

bool parse_switch(Value text) {
  if (text != "true" && text != "false") throw UsageError("write true or false.");
  return text == "true";
}

int parse_count(Value text, int max) {
  int count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size() || count < 1 || count > max) {
    throw UsageError("'" + text + "' is not a number from 1 to " + std::to_string(max) + ".");
  }
  return count;
}

std::chrono::milliseconds parse_period(Value text) {
  const std::chrono::milliseconds period = artifact::parse_duration(text);
  if (period.count() < 100) throw UsageError("it must be at least 100ms.");
  return period;
}

uint64_t parse_limit(Value text) {
  const uint64_t bytes = artifact::parse_size(text);
  if (bytes < 1000) throw UsageError("nothing fits in " + text + " bytes. Give a unit, as in 10G.");
  return bytes;
}

constexpr ServeOption kOptions[] = {
    {"dir", "DIR", "Where it keeps its data",
     [](ServeSettings& to, Value text) { to.server.backends.directory = text; }},
    {"listen", "HOST:PORT", "Port 0 takes a free one [default: 127.0.0.1:7878]",
     [](ServeSettings& to, Value text) {
       to.server.address = cache_server::http::Address::parse(text);
     }},
    {"max-size", "SIZE", "Beyond it, what was used least recently goes [default: 20G]",
     [](ServeSettings& to, Value text) { to.server.api.max_stored_bytes = parse_limit(text); }},
    {"hot-size", "SIZE", "Memory for the blobs in most demand [default: 256M]",
     [](ServeSettings& to, Value text) { to.server.hot_bytes = artifact::parse_size(text); }},
    {"tokens", "FILE", "Who may do what, as `stoker token` writes it",
     [](ServeSettings& to, Value text) { to.server.tokens_file = text; }},
    {"allow-anonymous", "",
     "Listen beyond loopback without tokens, so that anyone may write kernels",
     [](ServeSettings& to, Value text) { to.allows_anonymous = parse_switch(text); }},
    {"tls-cert", "FILE", "Its certificate chain, as PEM",
     [](ServeSettings& to, Value text) { to.server.http.certificate = text; }},
    {"tls-key", "FILE", "The certificate's private key",
     [](ServeSettings& to, Value text) { to.server.http.private_key = text; }},
    {"redis", "URL", "Keep the index, leases and small blobs in Redis",
     [](ServeSettings& to, Value text) {
       to.server.backends.redis = cache_server::RedisAddress::parse(text);
     }},
    {"redis-password-file", "FILE", "In place of a password in the URL",
     [](ServeSettings& to, Value text) { to.redis_password_file = text; }},
    {"redis-ca-file", "FILE", "The authorities to trust for rediss://",
     [](ServeSettings& to, Value text) { to.redis_ca_file = text; }},
    {"s3", "URL", "Keep large blobs in a bucket",
     [](ServeSettings& to, Value text) {
       to.server.backends.s3 = cache_server::S3Address::parse(text);
     }},
    {"threads", "N", "Threads for network I/O [default: one for each core, up to 4]",
     [](ServeSettings& to, Value text) { to.server.http.io_threads = parse_count(text, 256); }},
    {"max-connections", "N", "Any more are refused [default: 10000]",
     [](ServeSettings& to, Value text) {
       to.server.http.max_connections = parse_count(text, 1'000'000);
     }},
    {"idle-timeout", "TIME", "How long a client may be silent [default: 30s]",
     [](ServeSettings& to, Value text) { to.server.http.idle_timeout = parse_period(text); }},
    {"lease-time", "TIME", "How long builds wait for one that has died [default: 5s]",
     [](ServeSettings& to, Value text) { to.server.api.lease_time = parse_period(text); }},
    {"node-timeout", "TIME",
     "How long an agent may be silent before its node is lost [default: 1m]",
     [](ServeSettings& to, Value text) { to.server.api.fleet.node_timeout = parse_period(text); }},
    {"node-expiry", "TIME", "How long until such a node leaves the fleet [default: 1h]",
     [](ServeSettings& to, Value text) { to.server.api.fleet.node_expiry = parse_period(text); }},
    {"drain-time", "TIME", "How long to serve on after SIGTERM, with /readyz failing [default: 0s]",
     [](ServeSettings& to, Value text) { to.drain_time = artifact::parse_duration(text); }},
    {"log-requests", "", "Log every request, and not only the refused ones",
     [](ServeSettings& to, Value text) { to.server.api.logs_requests = parse_switch(text); }},
};

const ServeOption& option_named(const std::string& name) {
  const auto* const option = std::ranges::find(kOptions, name, &ServeOption::name);
  if (option != std::end(kOptions)) return *option;
  throw UsageError("there is no setting '" + name + "'. `stoker serve --help` lists them.");
}

// Takes off quotes, and a comment that follows.
std::string value_in(std::string_view text) {
  text = artifact::trimmed(text);
  if (!text.starts_with('"') && !text.starts_with('\'')) {
    return std::string(
        artifact::trimmed(text.substr(0, std::min(text.find(" #"), text.find("\t#")))));
  }
  const size_t end = text.find(text[0], 1);
  const std::string_view rest = artifact::trimmed(text.substr(end + 1));
  if (end == std::string_view::npos || !(rest.empty() || rest.starts_with('#'))) {
    throw UsageError("the quotes do not enclose the whole value.");
  }
  return std::string(text.substr(1, end - 1));
}

void apply_file(const std::filesystem::path& file, ServeSettings& settings) {
  std::map<std::string, std::string> places;
  for (const auto& [text, place] : artifact::read_lines(file)) {
    try {
      const size_t equals = text.find('=');
      if (equals == std::string::npos) throw UsageError("write NAME = VALUE.");
      std::string name(artifact::trimmed(std::string_view(text).substr(0, equals)));
      std::ranges::replace(name, '_', '-');
      const ServeOption& option = option_named(name);
      if (!places.emplace(name, place).second) {
        throw UsageError(name + " is already set at " + places.at(name) + ".");
      }
      const std::string value = value_in(std::string_view(text).substr(equals + 1));
      if (value.empty()) throw UsageError(name + " has no value.");
      const bool is_path = option.kind == "FILE" || option.kind == "DIR";
      option.apply(settings, is_path ? (file.parent_path() / value).string() : value);
    } catch (const UsageError& error) {
      throw UsageError(place + ": " + error.what());
    }
  }
}

void check_together(const ServeSettings& settings) {
  const cache_server::ServerSettings& server = settings.server;
  if (server.backends.directory.empty())
    throw UsageError("--dir must name a directory for the cache.");
  if (!server.address.is_loopback() && server.tokens_file.empty() && !settings.allows_anonymous) {
    throw UsageError("refusing to listen on " + server.address.to_string() +
                     ": anyone who can reach it could store code that your GPUs will run. Give "
                     "--tokens, or pass --allow-anonymous on a network that you trust.");
  }
  if (settings.allows_anonymous && !server.tokens_file.empty()) {
    throw UsageError("--allow-anonymous and --tokens contradict each other. Keep one.");
  }
  if (server.http.certificate.empty() != server.http.private_key.empty()) {
    throw UsageError("--tls-cert and --tls-key go together.");
  }
  if (server.api.fleet.node_expiry < server.api.fleet.node_timeout) {
    throw UsageError("--node-expiry must be at least as long as --node-timeout.");
  }
  if (!server.backends.redis && !settings.redis_password_file.empty()) {
    throw UsageError("--redis-password-file needs --redis.");
  }
  if (!settings.redis_ca_file.empty() &&
      !(server.backends.redis && server.backends.redis->uses_tls)) {
    throw UsageError("--redis-ca-file needs a --redis URL that starts with rediss.");
  }
}

}  // namespace

std::span<const ServeOption> serve_options() { return kOptions; }

ServeSettings resolve_settings(const ServeArguments& arguments) {
  ServeSettings settings;
  if (!arguments.settings_file.empty()) apply_file(arguments.settings_file, settings);
  for (const auto& [name, value] : arguments.flags) {
    try {
      // An unset variable in a script must not turn off the tokens or TLS.
      if (value.empty()) throw UsageError("it has no value.");
      option_named(name).apply(settings, value);
    } catch (const UsageError& error) {
      throw UsageError("--" + name + ": " + error.what());
    }
  }
  check_together(settings);
  if (auto& redis = settings.server.backends.redis) {
    redis->ca_file = settings.redis_ca_file;
    if (!settings.redis_password_file.empty()) {
      redis->password = artifact::read_secret(settings.redis_password_file, "password");
    }
  }
  return settings;
}

}  // namespace stoker::cli
