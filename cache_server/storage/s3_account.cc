#include "cache_server/storage/s3_account.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <vector>

#include "artifact/error.h"
#include "artifact/host/environment.h"
#include "artifact/store/settings_text.h"

namespace stoker::cache_server {
namespace {

std::string first_variable(std::initializer_list<const char*> names, std::string otherwise = "") {
  for (const char* name : names) {
    if (const auto value = artifact::environment_variable(name)) return *value;
  }
  return otherwise;
}

[[noreturn]] void refuse(const std::string& problem) {
  throw UsageError("the S3 URL " + problem +
                   ". Write s3://BUCKET/PREFIX, or https://HOST:PORT/BUCKET/PREFIX.");
}

// Such a name needs no escaping in a URL or in XML.
bool is_safe(const std::string& name) {
  return name != "." && name != ".." && std::ranges::all_of(name, [](unsigned char c) {
           return std::isalnum(c) != 0 || c == '.' || c == '_' || c == '-';
         });
}

S3Credentials read_profile(const std::filesystem::path& file, const std::string& profile) {
  S3Credentials credentials;
  bool is_wanted = false;
  for (const artifact::TextLine& line : artifact::read_lines(file)) {
    const std::string_view text = line.text;
    if (text.starts_with('[')) is_wanted = text == "[" + profile + "]";
    const size_t equals = text.find('=');
    if (!is_wanted || equals == std::string_view::npos) continue;
    const std::string_view name = artifact::trimmed(text.substr(0, equals));
    const std::string_view value = artifact::trimmed(text.substr(equals + 1));
    if (name == "aws_access_key_id") credentials.key_id = value;
    if (name == "aws_secret_access_key") credentials.secret = value;
    if (name == "aws_session_token") credentials.session_token = value;
  }
  if (credentials.key_id.empty() || credentials.secret.empty()) {
    throw Error(file.string() + " has no aws_access_key_id and aws_secret_access_key under [" +
                profile + "]");
  }
  return credentials;
}

}  // namespace

S3Address S3Address::parse(std::string_view url) {
  const size_t scheme_end = url.find("://");
  const std::string scheme(url.substr(0, scheme_end));
  if (scheme_end == std::string_view::npos ||
      (scheme != "s3" && scheme != "http" && scheme != "https")) {
    refuse("has no known scheme");
  }
  if (url.find('@') != std::string_view::npos) {
    refuse("holds credentials, which belong in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
  }
  S3Address address{.region = first_variable({"AWS_REGION", "AWS_DEFAULT_REGION"}, "us-east-1"),
                    .ca_file = first_variable({"AWS_CA_BUNDLE"})};
  std::vector<std::string> parts = artifact::split(url.substr(scheme_end + 3), "/");
  std::string endpoint = first_variable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"},
                                        "https://s3." + address.region + ".amazonaws.com");
  if (scheme != "s3" && !parts.empty()) {
    endpoint = scheme + "://" + parts.front();
    parts.erase(parts.begin());
  }
  if (parts.empty()) refuse("names no bucket");
  if (!std::ranges::all_of(parts, is_safe)) {
    refuse("has a bucket or prefix with more than letters, digits, '.', '_' and '-'");
  }
  while (endpoint.ends_with('/')) endpoint.pop_back();
  address.bucket_url = endpoint + "/" + parts.front();
  for (size_t i = 1; i < parts.size(); ++i) address.prefix += parts[i] + "/";
  return address;
}

S3Credentials S3Credentials::find() {
  S3Credentials credentials{first_variable({"AWS_ACCESS_KEY_ID"}),
                            first_variable({"AWS_SECRET_ACCESS_KEY"}),
                            first_variable({"AWS_SESSION_TOKEN"})};
  if (!credentials.key_id.empty()) return credentials;
  std::filesystem::path file = first_variable({"AWS_SHARED_CREDENTIALS_FILE"});
  if (file.empty()) {
    file = first_variable({"HOME"}) + "/.aws/credentials";
    if (std::error_code ignored; !std::filesystem::exists(file, ignored)) return {};
  }
  return read_profile(file, first_variable({"AWS_PROFILE"}, "default"));
}

}  // namespace stoker::cache_server
