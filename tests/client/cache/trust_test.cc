#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <openssl/pem.h>

#include "artifact/file.h"
#include "tests/cache_server/fixtures.h"
#include "tests/client/cache/cache_fixture.h"
#include "tests/client/cache/fake_server.h"

namespace stoker::client {
namespace {

using artifact::Batch;
using testing::HasSubstr;
using testing::IsEmpty;

class TrustTest : public test::CacheFixture {
 protected:
  TrustTest() {
    for (const char* name : {"ci", "stranger"}) {
      EVP_PKEY* const pair = EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519");
      BIO* const secret = BIO_new_file((scratch_ / name).c_str(), "w");
      BIO* const open = BIO_new_file(public_file(name).c_str(), "w");
      PEM_write_bio_PrivateKey(secret, pair, nullptr, nullptr, 0, nullptr, nullptr);
      PEM_write_bio_PUBKEY(open, pair);
      BIO_free(secret);
      BIO_free(open);
      EVP_PKEY_free(pair);
    }
  }

  std::filesystem::path public_file(const std::string& name) const {
    return scratch_ / (name + ".pub");
  }
  CacheSettings signer(const char* name) {
    return {.url = server_.url(), .signing_key = scratch_ / name};
  }
  CacheSettings wary() { return {.url = server_.url(), .trusted_keys = public_file("ci")}; }

  test::TestServer server_{scratch_ / "server"};
};

TEST_F(TrustTest, SignedEntriesAreTakenByEveryone) {
  EXPECT_EQ(build(signer("ci")), kKernels);
  EXPECT_EQ(build(wary()), 0);
  EXPECT_EQ(build({.url = server_.url()}), 0);
  // An unsigned copy does not wipe the signatures, and kernels have their own.
  open({.url = server_.url()})->put(entries_);
  EXPECT_EQ(open(wary())->get(keys_of(entries_)), entries_);
}

TEST_F(TrustTest, UnsignedAndForeignEntriesAreRebuiltDownToTheKernels) {
  build({.url = server_.url()});
  for (const CacheSettings& settings : {wary(), signer("stranger"), wary(), signer("ci")}) {
    EXPECT_EQ(build(settings), kKernels);
    expect_one_warning("no trusted key has signed");
  }
  EXPECT_EQ(build(wary()), 0);
  EXPECT_EQ(build(signer("stranger")), 0);
}

TEST_F(TrustTest, WaitingForALeaseIsNoWayAround) {
  build({.url = server_.url()});
  EXPECT_THAT(open(wary())->claim(keys_of(entries_), 9).found, IsEmpty());
  expect_one_warning("no trusted key has signed");
}

TEST_F(TrustTest, NorIsTheLocalStore) {
  const CacheSettings careless{.directory = scratch_ / "store"};
  const CacheSettings careful{.directory = scratch_ / "store", .trusted_keys = public_file("ci")};
  build(careless);
  EXPECT_EQ(build(careful), kKernels);
  EXPECT_EQ(build(careful), 0);
}

TEST_F(TrustTest, ASignerSignsItsLocalHitsOnTheServer) {
  CacheSettings settings{.directory = scratch_ / "store", .signing_key = scratch_ / "ci"};
  build(settings);
  build({.url = server_.url()});
  settings.url = server_.url();
  EXPECT_EQ(build(settings), 0);
  EXPECT_EQ(build(wary()), 0);
}

TEST_F(TrustTest, ASignatureCoversTheNamespaceTheKeyAndTheBlobs) {
  const artifact::Digest key = test::key("k");
  const auto signed_as = [&](const char* space, const artifact::Digest& signed_key,
                             const char* blob) {
    Batch original = artifact::pack({{signed_key, {blob}}});
    Trust(space, scratch_ / "ci", "").sign(original);
    Batch forged = artifact::pack({{key, {"code"}}});
    forged.signatures[key] = original.signatures.at(signed_key);
    return forged;
  };
  const auto taken = [&](const Batch& batch) {
    const test::FakeServer liar(200, encode_batch(batch));
    return open({.url = liar.url() + "/ns/a", .trusted_keys = public_file("ci")})
        ->get({&key, 1})
        .size();
  };
  EXPECT_EQ(taken(signed_as("a", key, "code")), 1);
  for (const Batch& forged :
       {signed_as("b", key, "code"), signed_as("a", test::key("other"), "code"),
        signed_as("a", key, "other code")}) {
    EXPECT_EQ(taken(forged), 0);
    expect_one_warning("no trusted key has signed");
    EXPECT_THAT(test::error_of([&] { server_.api("/ns/a").upload(forged); }),
                HasSubstr("not valid"));
  }
}

TEST_F(TrustTest, AKeysFileMayHoldSeveralAndAnUnusableOneTrustsNothing) {
  build(signer("ci"));
  const std::string ci = artifact::read_file(public_file("ci"));
  const auto with_keys = [&](const std::string& text) {
    artifact::write_file(scratch_ / "keys", text);
    return build({.url = server_.url(), .trusted_keys = scratch_ / "keys"});
  };
  EXPECT_EQ(
      with_keys("\xEF\xBB\xBF" + artifact::read_file(public_file("stranger")) + "# CI\r\n" + ci),
      0);
  for (const std::string& text :
       {std::string(), ci + ci.substr(0, 50), artifact::read_file(scratch_ / "ci")}) {
    EXPECT_EQ(with_keys(text), kKernels);
    expect_one_warning("public keys alone");
  }
  EXPECT_EQ(build(signer("ci.pub")), kKernels);
  expect_one_warning("not an Ed25519 private key");
}

}  // namespace
}  // namespace stoker::client
