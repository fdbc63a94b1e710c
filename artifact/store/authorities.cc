#include "artifact/store/authorities.h"

#include <array>

#include "artifact/host/environment.h"

namespace stoker::artifact {
namespace {

constexpr std::array kSystemBundles{
    "etc/ssl/certs/ca-certificates.crt",                 // Debian, Ubuntu, Arch
    "etc/pki/tls/certs/ca-bundle.crt",                   // Red Hat, Amazon Linux
    "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora
    "etc/ssl/ca-bundle.pem",                             // SUSE
    "etc/ssl/cert.pem",                                  // Alpine
};

}  // namespace

Authorities::Authorities(const std::filesystem::path& ca_file, const std::filesystem::path& root)
    : file_(ca_file) {
  if (!file_.empty()) return;
  file_ = environment_variable("SSL_CERT_FILE").value_or("");
  folders_ = environment_variable("SSL_CERT_DIR").value_or("");
  if (!file_.empty() || !folders_.empty()) return;
  for (const char* const bundle : kSystemBundles) {
    if (std::error_code unreadable; !is_regular_file(root / bundle, unreadable)) continue;
    file_ = root / bundle;
    return;
  }
  folders_ = root / "etc/ssl/certs";
}

}  // namespace stoker::artifact
