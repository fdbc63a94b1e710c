#pragma once

#include <string>
#include <string_view>

// Where a bucket is and who asks, from the variables and the file that AWS's own tools read. No
// metadata service is ever asked.
namespace stoker::cache_server {

struct S3Address {
  std::string bucket_url;  // Without a final slash.
  std::string prefix;      // Empty, or ending in a slash.
  std::string region;
  std::string ca_file;  // Empty for the system's authorities.

  // s3://BUCKET[/PREFIX], or http[s]://HOST[:PORT]/BUCKET[/PREFIX]. Throws `UsageError`.
  static S3Address parse(std::string_view url);
};

struct S3Credentials {
  std::string key_id;  // Without one, requests are not signed.
  std::string secret;
  std::string session_token;

  // Reads the file each time, so that it can be renewed under a running server. Throws `Error`.
  static S3Credentials find();
};

}  // namespace stoker::cache_server
