#include "cache_server/http/message.h"

#include <algorithm>
#include <charconv>
#include <utility>

namespace stoker::cache_server::http {
namespace {

using std::to_string;

std::optional<uint64_t> number_in(std::string_view text) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

// From the first byte to just past the last. Nothing for a form that may be ignored.
std::optional<std::pair<uint64_t, uint64_t>> parse_range(std::string_view text, uint64_t size) {
  constexpr std::string_view kUnit = "bytes=";
  const size_t dash = text.find('-');
  if (!text.starts_with(kUnit) || dash == std::string_view::npos) return std::nullopt;
  const auto first = number_in(text.substr(kUnit.size(), dash - kUnit.size()));
  const auto last = number_in(text.substr(dash + 1));
  if (dash == kUnit.size() && last) return {{size - std::min(*last, size), size}};
  if (first && dash + 1 == text.size()) return {{*first, size}};
  if (first && last && *first <= *last) return {{*first, *last < size ? *last + 1 : size}};
  return std::nullopt;
}

std::string_view reason_of(unsigned status) {
  constexpr std::pair<unsigned, std::string_view> kReasons[] = {
      {200, "OK"},
      {206, "Partial Content"},
      {400, "Bad Request"},
      {401, "Unauthorized"},
      {403, "Forbidden"},
      {404, "Not Found"},
      {405, "Method Not Allowed"},
      {408, "Request Timeout"},
      {413, "Content Too Large"},
      {416, "Range Not Satisfiable"},
      {431, "Request Header Fields Too Large"},
      {503, "Service Unavailable"},
      {507, "Insufficient Storage"}};
  for (const auto& [known, reason] : kReasons) {
    if (known == status) return reason;
  }
  return "Error";
}

}  // namespace

std::optional<std::string_view> Request::parameter(std::string_view name) const {
  for (std::string_view rest = query; !rest.empty();) {
    const std::string_view pair = rest.substr(0, rest.find('&'));
    if (pair.starts_with(name) && pair.substr(name.size()).starts_with('=')) {
      return pair.substr(name.size() + 1);
    }
    rest.remove_prefix(std::min(pair.size() + 1, rest.size()));
  }
  return std::nullopt;
}

Response Response::text(unsigned status, std::string_view line) {
  return {.status = status,
          .content_type = "text/plain; charset=utf-8",
          .body = std::string(line) + "\n"};
}

Response Response::of(SharedContent content, const Request& request) {
  const uint64_t size = content->size();
  const auto range = parse_range(request.range, size);
  if (!range) return {.content = std::move(content), .length = size};
  const auto [first, end] = *range;
  if (first >= end) {
    Response refusal = text(416, "there are only " + to_string(size) + " bytes");
    refusal.headers = "Content-Range: bytes */" + to_string(size) + "\r\n";
    return refusal;
  }
  return {.status = 206,
          .headers = "Content-Range: bytes " + to_string(first) + "-" + to_string(end - 1) + "/" +
                     to_string(size) + "\r\n",
          .content = std::move(content),
          .offset = first,
          .length = end - first};
}

std::string Response::head(bool keep_alive) const {
  std::string text;
  text.reserve(192 + headers.size());
  text.append("HTTP/1.1 ").append(to_string(status)).append(" ").append(reason_of(status));
  text.append("\r\nContent-Type: ").append(content_type);
  // Or a browser might take someone's upload for a page of this server.
  text.append("\r\nX-Content-Type-Options: nosniff\r\n").append(headers);
  if (status == 401) text.append("WWW-Authenticate: Basic realm=\"Stoker\"\r\n");
  // Spelt out, because an HTTP/1.0 client assumes the opposite of an HTTP/1.1 one.
  text.append(keep_alive ? "Connection: keep-alive" : "Connection: close");
  text.append("\r\nContent-Length: ").append(to_string(size())).append("\r\n\r\n");
  return text;
}

}  // namespace stoker::cache_server::http
