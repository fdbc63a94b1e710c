#include "cache_server/auth/tokens.h"

#include <strings.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <utility>
#include <vector>

#include "artifact/error.h"
#include "artifact/store/namespace_name.h"
#include "artifact/store/settings_text.h"
#include "artifact/store/store_file.h"

namespace stoker::cache_server {
namespace {

using artifact::Digest;
using Grants = std::map<Digest, std::shared_ptr<const Grant>>;

constexpr std::array<std::string_view, 6> kRoleNames{"read",  "write",  "bazel",
                                                     "agent", "deploy", "admin"};
constexpr std::string_view kHashPrefix = "sha256:";

// Takes both alphabets: browsers use the usual one, and Bazel the one for URLs.
std::string decode_base64(std::string_view text) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  uint32_t bits = 0;
  int count = 0;
  for (const char c : text) {
    const size_t digit = kDigits.find(c == '-' ? '+' : c == '_' ? '/' : c);
    if (digit == std::string_view::npos) break;
    bits = bits << 6 | digit;
    if ((count += 6) >= 8) bytes += static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

std::string token_in(std::string_view authorization) {
  const std::string scheme(authorization.substr(0, authorization.find(' ')));
  const std::string_view value = artifact::trimmed(authorization.substr(scheme.size()));
  if (strcasecmp(scheme.c_str(), "Bearer") == 0) return std::string(value);
  if (strcasecmp(scheme.c_str(), "Basic") != 0) return "";
  const std::string account = decode_base64(value);
  return account.substr(account.find(':') + 1);
}

// No message quotes the last field, where someone may have put the token itself.
Grants parse_grants(const std::vector<artifact::TextLine>& lines) {
  Grants grants;
  for (const auto& [text, place] : lines) {
    const std::vector<std::string> fields = artifact::split(text.substr(0, text.find('#')), " \t");
    const auto hash = fields.size() == 4 && fields[3].starts_with(kHashPrefix)
                          ? Digest::from_hex(fields[3].substr(kHashPrefix.size()))
                          : std::nullopt;
    if (!hash) {
      throw Error(place + ": expected NAME ROLES NAMESPACES sha256:HASH, with no spaces inside a " +
                  "list. `stoker token` adds such a line.");
    }
    if (grants.contains(*hash)) throw Error(place + ": an earlier line has the same token.");
    try {
      grants[*hash] = std::make_shared<Grant>(Grant::parse(fields[0], fields[1], fields[2]));
    } catch (const UsageError& error) {
      throw Error(place + ": " + error.what());
    }
  }
  return grants;
}

}  // namespace

std::string_view name_of(Permission permission) {
  return kRoleNames.at(static_cast<size_t>(permission));
}

Grant Grant::parse(std::string_view name, std::string_view roles, std::string_view namespaces) {
  const auto is_visible = [](unsigned char c) { return c > ' ' && c != '#'; };
  if (name.empty() || !std::ranges::all_of(name, is_visible)) {
    throw UsageError("a token's name must be one word, without '#'.");
  }
  Grant grant{.name = std::string(name)};
  for (const std::string& role : artifact::split(roles, ",")) {
    const auto* const known = std::ranges::find(kRoleNames, role);
    if (known == kRoleNames.end()) {
      throw UsageError("'" + role +
                       "' is not a role. They are read, write, bazel, agent, deploy and admin.");
    }
    grant.permissions.insert({Permission::kRead, Permission(known - kRoleNames.begin())});
  }
  for (const std::string& space : artifact::split(namespaces, ",")) {
    if (space != kEveryNamespace && !artifact::is_plain_name(space)) {
      throw UsageError("'" + space + "' is not a namespace. Write * for all, or " +
                       std::string(artifact::kNameRule) + ".");
    }
    grant.namespaces.insert(space);
  }
  if (grant.permissions.empty() || grant.namespaces.empty()) {
    throw UsageError("a token needs a role and a namespace.");
  }
  return grant;
}

bool Grant::allows(Permission permission, std::string_view space) const {
  return (permissions.contains(Permission::kAdmin) || permissions.contains(permission)) &&
         (namespaces.contains(kEveryNamespace) || namespaces.contains(space));
}

std::string add_token(const std::filesystem::path& file, std::string_view name,
                      std::string_view roles, std::string_view namespaces) {
  Grant::parse(name, roles, namespaces);
  std::string line;
  if (std::filesystem::exists(file)) {
    for (const auto& [hash, grant] : parse_grants(artifact::read_lines(file))) {
      if (grant->name != name) continue;
      throw Error(file.string() + " already has a token named " + grant->name +
                  ". Delete its line to revoke it, or choose another name.");
    }
    const std::string text = artifact::read_text(file);
    if (!text.empty() && !text.ends_with('\n')) line = "\n";
  }
  // With 192 random bits, a fast hash without salt is enough.
  const std::string token = "stk_" + artifact::random_name() + artifact::random_name();
  for (const std::string_view field : {name, roles, namespaces}) line.append(field).append(" ");
  line.append(kHashPrefix).append(Digest::of(token).hex()).append("\n");
  if (!(std::ofstream(file, std::ios::app) << line << std::flush)) {
    artifact::throw_file_error("write", file);
  }
  return token;
}

Tokens::Tokens(std::filesystem::path file) : file_(std::move(file)) {
  if (file_.empty()) anonymous_ = std::make_shared<Grant>(Grant::parse("anonymous", "admin", "*"));
  reload();
}

bool Tokens::reload() {
  if (anonymous_) return false;
  const std::vector<artifact::TextLine> lines = artifact::read_lines(file_);
  std::string text;
  for (const artifact::TextLine& line : lines) text += line.text + "\n";
  Grants grants = parse_grants(lines);
  const std::scoped_lock lock(mutex_);
  by_hash_.swap(grants);
  return std::exchange(text_, text) != text;
}

std::shared_ptr<const Grant> Tokens::find(std::string_view authorization) const {
  if (anonymous_) return anonymous_;
  const std::string token = token_in(authorization);
  // The time that this lookup takes can tell of a hash at most, and not of a token.
  const Digest hash = Digest::of(token);
  const std::scoped_lock lock(mutex_);
  const auto found = by_hash_.find(hash);
  return token.empty() || found == by_hash_.end() ? nullptr : found->second;
}

}  // namespace stoker::cache_server
