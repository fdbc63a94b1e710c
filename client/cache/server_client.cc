#include "client/cache/server_client.h"

#include <algorithm>
#include <utility>

#include "artifact/error.h"
#include "artifact/file.h"

namespace stoker::client {
namespace {

using artifact::Batch;
using artifact::Digest;

constexpr size_t kMaxQuotedBytes = 200;

bool is_printable(char c) { return c >= ' ' && c <= '~'; }

std::string read_token(const std::filesystem::path& file) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  constexpr std::string_view kSpace = " \t\r\n";
  std::string token = artifact::read_file(file);
  if (token.starts_with(kByteOrderMark)) token.erase(0, kByteOrderMark.size());
  token.erase(0, token.find_first_not_of(kSpace));
  token.erase(token.find_last_not_of(kSpace) + 1);
  if (token.empty() || !std::ranges::all_of(token, is_printable)) {
    throw Error("the token file " + file.string() + " must hold one line of ASCII text");
  }
  return token;
}

std::string_view meaning_of(long status) {
  if (status == 401) return "it wants a valid token in the file that STOKER_TOKEN_FILE names";
  if (status == 403) return "the token lacks permission";
  if (status == 404) return "it has no Stoker API at this URL";
  if (status == 413) return "the upload is too large for it";
  if (status == 507) return "it is full";
  if (status >= 300 && status < 400) return "it redirects to another URL";
  return status >= 500 ? "it failed" : "it refused the request";
}

// Quotes the server only as far as is safe on a terminal, and never a proxy's HTML.
std::string describe_refusal(const HttpResponse& response) {
  std::string detail = "HTTP " + std::to_string(response.status);
  if (response.content_type.starts_with("text/plain")) {
    const std::string_view text = std::string_view(response.body).substr(0, kMaxQuotedBytes);
    const std::string line(text.begin(), std::ranges::find_if_not(text, is_printable));
    if (!line.empty()) detail += ": " + line;
  }
  return std::string(meaning_of(response.status)) + " (" + detail + ")";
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

ServerClient::ServerClient(const ServerUrl& url, const std::filesystem::path& token_file,
                           Patience patience)
    : url_(url.base), http_(std::async([=] {
        return std::make_unique<HttpClient>(url, token_file.empty() ? "" : read_token(token_file),
                                            patience);
      })) {}

Batch ServerClient::lookup(std::span<const Digest> keys) {
  const std::string answer = call("POST", "/v1/lookup", artifact::encode_keys(keys));
  return artifact::subset(decode_answer(artifact::decode_batch, answer), keys);
}

std::vector<Digest> ServerClient::missing(std::span<const Digest> keys) {
  return decode_answer(artifact::decode_keys,
                       call("POST", "/v1/missing", artifact::encode_keys(keys)));
}

std::vector<Digest> ServerClient::upload(const Batch& batch) {
  return decode_answer(artifact::decode_keys,
                       call("PUT", "/v1/entries", artifact::encode_batch(batch)));
}

std::string ServerClient::call(const char* method, std::string_view path, std::string_view body) {
  HttpResponse response = http_.get()->send(method, path, body);
  if (response.status != 200) throw Error(describe_refusal(response));
  return std::move(response.body);
}

}  // namespace stoker::client
