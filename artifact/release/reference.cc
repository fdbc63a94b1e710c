#include "artifact/release/reference.h"

#include <algorithm>
#include <cctype>

#include "artifact/error.h"
#include "artifact/store/namespace_name.h"

namespace stoker::artifact {
namespace {

constexpr std::string_view kDigestPrefix = "sha256:";
constexpr size_t kMaxTagLength = 128;

bool is_tag(std::string_view tag) {
  const auto is_alphanumeric = [](unsigned char c) { return c < 128 && std::isalnum(c) != 0; };
  return !tag.empty() && tag.size() <= kMaxTagLength && is_alphanumeric(tag[0]) &&
         std::ranges::all_of(
             tag, [&](char c) { return is_alphanumeric(c) || c == '.' || c == '_' || c == '-'; });
}

// Removes the first `separator` and what follows it, and returns the latter.
std::optional<std::string_view> cut_at(char separator, std::string_view& text) {
  const size_t position = text.find(separator);
  if (position == std::string_view::npos) return std::nullopt;
  const std::string_view rest = text.substr(position + 1);
  text = text.substr(0, position);
  return rest;
}

}  // namespace

ReleaseReference ReleaseReference::parse(std::string_view text) {
  const auto malformed = [whole = std::string(text)](const std::string& problem) {
    return UsageError("'" + whole + "' does not name a release: " + problem +
                      ". Write [NAMESPACE/]NAME:TAG or NAME@sha256:DIGEST.");
  };
  ReleaseReference reference;
  if (const auto digest = cut_at('@', text)) {
    if (digest->starts_with(kDigestPrefix)) {
      reference.digest = Digest::from_hex(digest->substr(kDigestPrefix.size()));
    }
    if (!reference.digest) throw malformed("a digest is sha256: and 64 hexadecimal digits");
  }
  if (const auto tag = cut_at(':', text)) {
    if (!is_tag(*tag)) {
      throw malformed(
          "a tag has up to 128 letters, digits, '.', '_' and '-', starting with a letter or a "
          "digit");
    }
    reference.tag = *tag;
  }
  if (const auto name = cut_at('/', text)) {
    if (!is_plain_name(text)) throw malformed("a namespace has " + std::string(kNameRule));
    reference.space = text;
    text = *name;
  }
  if (!is_plain_name(text)) throw malformed("a name has " + std::string(kNameRule));
  reference.name = text;
  if (reference.tag.empty() && !reference.digest) throw malformed("it has no tag");
  return reference;
}

std::string ReleaseReference::text() const {
  return (space.empty() ? "" : space + "/") + name + (tag.empty() ? "" : ":" + tag) +
         (digest ? "@" + digest_text(*digest) : "");
}

std::optional<ModelReference> ModelReference::parse(std::string_view text) {
  // One slash is what is left of two in a pathlib.Path.
  constexpr std::string_view kScheme = "stoker:/";
  if (!text.starts_with(kScheme)) return std::nullopt;
  std::string_view rest = text.substr(kScheme.size());
  if (rest.starts_with('/')) rest.remove_prefix(1);
  const size_t slash = rest.find('/', rest.find_first_of(":@"));
  if (slash == std::string_view::npos || slash + 1 == rest.size()) {
    throw UsageError("'" + std::string(text) +
                     "' does not name a model. Write stoker://[NAMESPACE/]NAME:TAG/MODEL.");
  }
  return ModelReference{ReleaseReference::parse(rest.substr(0, slash)),
                        std::string(rest.substr(slash + 1))};
}

std::string digest_text(const Digest& digest) { return std::string(kDigestPrefix) + digest.hex(); }

}  // namespace stoker::artifact
