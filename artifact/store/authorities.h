#pragma once

#include <filesystem>
#include <string>

namespace stoker::artifact {

// The certificates that a TLS client trusts.
//
// The defaults of libcurl and OpenSSL will not do: they are paths on the machine that built them.
class Authorities {
 public:
  // `ca_file` alone, if it is not empty. Otherwise SSL_CERT_FILE and SSL_CERT_DIR, if either is
  // set. Otherwise those of the system under `root`.
  explicit Authorities(const std::filesystem::path& ca_file = {},
                       const std::filesystem::path& root = "/");

  // One of them may be null.
  const char* file() const { return file_.empty() ? nullptr : file_.c_str(); }
  const char* folders() const { return folders_.empty() ? nullptr : folders_.c_str(); }

 private:
  std::string file_;
  std::string folders_;  // With colons between. Their files are named as `openssl rehash` does.
};

}  // namespace stoker::artifact
