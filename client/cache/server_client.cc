#include "client/cache/server_client.h"

#include <algorithm>
#include <set>
#include <utility>

#include "artifact/error.h"
#include "artifact/store/settings_text.h"
#include "artifact/store/store_file.h"

namespace stoker::client {
namespace {

using artifact::Batch;
using artifact::Digest;

constexpr size_t kMaxQuotedBytes = 200;

bool is_printable(char c) { return c >= ' ' && c <= '~'; }

std::string_view meaning_of(long status, bool names_an_item) {
  if (status == 401) return "it wants a valid token in the file that STOKER_TOKEN_FILE names";
  if (status == 403) return "the token lacks permission";
  if (status == 404 && !names_an_item) return "it has no Stoker API at this URL";
  if (status == 413) return "the upload is too large for it";
  if (status == 507) return "it is full";
  if (status >= 300 && status < 400) return "it redirects to another URL";
  return status >= 500 ? "it failed" : "it refused the request";
}

// Quotes the server only as far as is safe on a terminal, and never a proxy's HTML.
std::string describe_refusal(const HttpResponse& response, bool names_an_item) {
  std::string detail = "HTTP " + std::to_string(response.status);
  if (response.content_type.starts_with("text/plain")) {
    const std::string_view text = std::string_view(response.body).substr(0, kMaxQuotedBytes);
    const std::string line(text.begin(), std::ranges::find_if_not(text, is_printable));
    if (!line.empty()) detail += ": " + line;
  }
  return std::string(meaning_of(response.status, names_an_item)) + " (" + detail + ")";
}

template <typename Result>
Result decode_answer(Result (*decode)(std::string_view), std::string_view body) {
  try {
    return decode(body);
  } catch (const Error& error) {
    throw Error(std::string("its answer is corrupt or not Stoker's (") + error.what() + ")");
  }
}

}  // namespace

ServerClient::ServerClient(const ServerUrl& url, const ServerAccess& access, Patience patience)
    : url_(url.base), holder_(artifact::random_name()), http_(std::async([=] {
        const std::string token =
            access.token_file.empty() ? "" : artifact::read_secret(access.token_file, "token");
        return std::make_unique<HttpClient>(url, token, patience, access.ca_file);
      })) {}

Batch ServerClient::lookup(Keys keys) {
  const std::string answer = call("POST", "/v1/lookup", artifact::encode_keys(keys));
  return artifact::subset(decode_answer(artifact::decode_batch, answer), keys);
}

std::vector<Digest> ServerClient::missing(Keys keys,
                                          const std::optional<artifact::PublicKey>& signer) {
  const std::string path = "/v1/missing" + (signer ? "?signer=" + signer->hex() : "");
  return decode_answer(artifact::decode_keys, call("POST", path, artifact::encode_keys(keys)));
}

artifact::LeaseAnswer ServerClient::lease(Keys keys, size_t count) {
  const std::string path = "/v1/leases?holder=" + holder_ + "&count=" + std::to_string(count);
  artifact::LeaseAnswer answer =
      decode_answer(artifact::decode_lease_answer, call("POST", path, artifact::encode_keys(keys)));
  answer.found = artifact::subset(std::move(answer.found), keys);
  // Or a server could keep a build waiting for ever, by seeming to give it work.
  const std::set<Digest> asked(keys.begin(), keys.end());
  std::erase_if(answer.granted, [&](const Digest& key) { return !asked.contains(key); });
  return answer;
}

std::vector<Digest> ServerClient::upload(const Batch& batch) {
  return decode_answer(artifact::decode_keys,
                       call("PUT", "/v1/entries", artifact::encode_batch(batch)));
}

void ServerClient::describe(const artifact::ModelNote& note) {
  call("PUT", "/v1/models", artifact::encode_note(note));
}

std::string ServerClient::statistics() { return call("GET", "/v1/stats"); }

std::string ServerClient::collect_garbage(std::optional<uint64_t> max_bytes) {
  return call("POST", "/v1/gc" + (max_bytes ? "?max_size=" + std::to_string(*max_bytes) : ""));
}

void ServerClient::pin(const std::string& name, Keys keys) {
  call("PUT", "/v1/pins/" + name, artifact::encode_keys(keys));
}

void ServerClient::unpin(const std::string& name) { call("DELETE", "/v1/pins/" + name); }

void ServerClient::purge(const Digest& key) { call("DELETE", "/v1/entries/" + key.hex()); }

std::string ServerClient::call(const char* method, std::string_view path, std::string_view body,
                               const std::stop_token& stop) {
  HttpResponse response = http_.get()->send(method, path, body, stop);
  const bool names_an_item = std::ranges::count(path, '/') > 2;
  if (response.status != 200) {
    throw ServerRefusal(response.status, describe_refusal(response, names_an_item));
  }
  return std::move(response.body);
}

}  // namespace stoker::client
