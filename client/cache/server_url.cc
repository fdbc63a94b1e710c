#include "client/cache/server_url.h"

#include <arpa/inet.h>
#include <curl/curl.h>

#include <algorithm>
#include <cctype>
#include <memory>
#include <new>
#include <optional>

#include "artifact/error.h"
#include "artifact/store/namespace_name.h"

namespace stoker::client {
namespace {

std::optional<std::string> part_of(const CURLU* url, CURLUPart part) {
  char* text = nullptr;
  if (curl_url_get(url, part, &text, 0) != CURLUE_OK) return std::nullopt;
  const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
  return text;
}

// libcurl has already brought numeric addresses to their usual form.
bool is_loopback_host(std::string host) {
  std::ranges::transform(host, host.begin(), [](unsigned char c) { return std::tolower(c); });
  if (host == "localhost" || host.ends_with(".localhost") || host == "[::1]") return true;
  // A server on every interface prints the unspecified address, which also means this machine.
  if (host == "0.0.0.0" || host == "[::]") return true;
  in_addr address{};
  return inet_pton(AF_INET, host.c_str(), &address) == 1 &&
         ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
}

}  // namespace

ServerUrl ServerUrl::parse(std::string_view text) {
  const auto malformed = [&](const std::string& problem) {
    // What may hold a secret is not repeated into build logs.
    const bool is_safe = text.find_first_of("@?") == std::string_view::npos;
    return UsageError("the cache URL " + (is_safe ? "'" + std::string(text) + "' " : "") + problem +
                      ". Write it as http://HOST:PORT or https://HOST/PREFIX.");
  };
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url(curl_url(), curl_url_cleanup);
  if (!url) throw std::bad_alloc();
  const CURLUcode code = curl_url_set(url.get(), CURLUPART_URL, std::string(text).c_str(), 0);
  if (code != CURLUE_OK && code != CURLUE_BAD_SCHEME && code != CURLUE_UNSUPPORTED_SCHEME) {
    throw malformed(std::string("is malformed: ") + curl_url_strerror(code));
  }
  const auto scheme = part_of(url.get(), CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") {
    throw malformed("does not start with http:// or https://");
  }
  if (part_of(url.get(), CURLUPART_USER) || part_of(url.get(), CURLUPART_PASSWORD)) {
    throw malformed("holds credentials, which belong in the file that STOKER_TOKEN_FILE names");
  }
  if (text.find_first_of("?#") != std::string_view::npos) {
    throw malformed("has a query or a fragment");
  }
  std::string base = part_of(url.get(), CURLUPART_URL).value_or("");
  while (base.ends_with('/')) base.pop_back();
  const std::string space(artifact::namespace_of(part_of(url.get(), CURLUPART_PATH).value_or("")));
  if (!artifact::is_plain_name(space)) {
    throw malformed("has a namespace that is not " + std::string(artifact::kNameRule));
  }
  return {.base = base,
          .space = space,
          .is_loopback = is_loopback_host(part_of(url.get(), CURLUPART_HOST).value_or(""))};
}

}  // namespace stoker::client
