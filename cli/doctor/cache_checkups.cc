#include <fmt/format.h>

#include "artifact/error.h"
#include "artifact/store/settings_text.h"
#include "cli/doctor/checkups.h"
#include "client/cache/open_cache.h"

namespace stoker::cli {
namespace {

namespace fs = std::filesystem;
using enum Finding::State;

Finding check_store(const client::CacheSettings& settings) {
  const auto broken = [](std::string_view cause) {
    return Finding{"Local store", kBroken,
                   fmt::format("{}\nSet STOKER_CACHE_DIR to a folder that you can write.", cause)};
  };
  if (!settings.directory) return broken("there is no HOME to keep it in.");
  try {
    const artifact::LocalStore store(*settings.directory, settings.max_local_bytes);
    store.put({{artifact::Digest::of("stoker doctor"), {}}});
    return {"Local store", kOk, fmt::format("{} can be written", settings.directory->string())};
  } catch (const Error& error) {
    return broken(error.what());
  }
}

Finding check_keys(const client::CacheSettings& settings) {
  try {
    const client::Trust trust("", settings.signing_key, settings.trusted_keys);
    return {"Keys", kOk, "can be read"};
  } catch (const Error& error) {
    return {"Keys", kBroken,
            fmt::format("{}\nCheck STOKER_SIGNING_KEY and STOKER_TRUSTED_KEYS.", error.what())};
  }
}

Finding check_token(client::ServerClient& server, const fs::path& file) {
  const std::string holder = file.empty() ? "a client without one" : file.string();
  try {
    server.lookup({});
  } catch (const client::ServerRefusal& error) {
    return {"Token", kBroken,
            fmt::format("the server refuses {}: {}.\nAsk its operator for a token that may read "
                        "this URL's namespace.",
                        holder, error.what())};
  }
  try {
    server.upload({});
    return {"Token", kOk, holder + " may read and write"};
  } catch (const client::ServerRefusal& error) {
    return {"Token", kOk, fmt::format("{} may read, but not write: {}", holder, error.what())};
  }
}

Findings check_server(const client::CacheSettings& settings) {
  const fs::path& token = settings.access.token_file;
  try {
    if (!token.empty()) artifact::read_secret(token, "token");
  } catch (const Error& error) {
    return {{"Token", kBroken,
             fmt::format("{}\nSet STOKER_TOKEN_FILE to a file that holds it.", error.what())}};
  }
  try {
    const std::unique_ptr<client::ServerClient> server = client::open_server(settings);
    if (!server) {
      return {{"Server", kAbsent,
               settings.url ? "STOKER_OFFLINE forbids the network."
                            : "none is set. To share kernels, set STOKER_CACHE_URL."}};
    }
    server->require_ready();
    return {{"Server", kOk, server->url() + " is ready"}, check_token(*server, token)};
  } catch (const Error& error) {
    return {{"Server", kBroken,
             fmt::format("{}\nCheck the URL, and that `stoker serve` runs there. For a private "
                         "certificate, set STOKER_CA_FILE.",
                         error.what())}};
  }
}

}  // namespace

Findings check_caches(const std::optional<std::string>& url) {
  client::CacheSettings settings;
  try {
    settings = client::CacheSettings::from_environment();
  } catch (const Error& error) {
    return {{"Local store", kBroken, error.what()}};
  }
  if (url) settings.url = url;
  Findings findings{check_store(settings)};
  if (!settings.signing_key.empty() || !settings.trusted_keys.empty()) {
    findings.push_back(check_keys(settings));
  }
  const Findings remote = check_server(settings);
  findings.insert(findings.end(), remote.begin(), remote.end());
  return findings;
}

}  // namespace stoker::cli
