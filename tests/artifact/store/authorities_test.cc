#include "artifact/store/authorities.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "artifact/file.h"
#include "tests/artifact/store/fixtures.h"

namespace stoker::artifact {
namespace {

TEST(Authorities, AreThoseOfEachDistribution) {
  setenv("SSL_CERT_FILE", "", 1);
  unsetenv("SSL_CERT_DIR");
  for (const char* bundle : {"etc/ssl/certs/ca-certificates.crt", "etc/pki/tls/certs/ca-bundle.crt",
                             "etc/ssl/ca-bundle.pem", "etc/ssl/cert.pem"}) {
    const test::ScratchDirectory root;
    const Authorities without("", root / "");
    EXPECT_EQ(without.file(), nullptr);
    EXPECT_STREQ(without.folders(), (root / "etc/ssl/certs").c_str());

    create_directories((root / bundle).parent_path());
    write_file(root / bundle, "");
    const Authorities with("", root / "");
    EXPECT_STREQ(with.file(), (root / bundle).c_str());
    EXPECT_EQ(with.folders(), nullptr);
  }
}

}  // namespace
}  // namespace stoker::artifact
