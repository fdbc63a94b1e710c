#include "artifact/store/signing.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>

#include <memory>

#include "artifact/error.h"
#include "artifact/store/settings_text.h"

namespace stoker::artifact {
namespace {

using Key = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;
using Context = std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)>;
using Stream = std::unique_ptr<BIO, decltype(&BIO_free)>;

Stream stream_of(std::string_view text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

// OpenSSL would otherwise ask for one on the terminal.
int no_passphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

bool is_ed25519(const Key& key) {
  ERR_clear_error();  // What is left there confuses a later TLS call on this thread.
  return key && EVP_PKEY_get_id(key.get()) == EVP_PKEY_ED25519;
}

Digest raw(int (*get)(const EVP_PKEY*, unsigned char*, size_t*), const Key& key) {
  Digest value;
  size_t size = value.bytes.size();
  ensure(get(key.get(), value.bytes.data(), &size) == 1, "an Ed25519 key has no raw form");
  return value;
}

Digest statement(std::string_view space, const Digest& key, const Entry& entry) {
  return Digest::of_fields({"stoker entry", space, encode_entry(key, entry)});
}

}  // namespace

SigningKey::SigningKey(const std::filesystem::path& file) {
  const std::string text = read_text(file);
  const Key key(PEM_read_bio_PrivateKey(stream_of(text).get(), nullptr, no_passphrase, nullptr),
                EVP_PKEY_free);
  if (!is_ed25519(key)) {
    throw Error(file.string() +
                " is not an Ed25519 private key without a passphrase. Make one with `openssl "
                "genpkey -algorithm ed25519`");
  }
  secret_ = raw(EVP_PKEY_get_raw_private_key, key);
  public_key_ = raw(EVP_PKEY_get_raw_public_key, key);
}

std::string SigningKey::sign(std::string_view space, const Digest& key, const Entry& entry) const {
  const Key secret(EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, secret_.bytes.data(),
                                                secret_.bytes.size()),
                   EVP_PKEY_free);
  const Context context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  const Digest message = statement(space, key, entry);
  std::string signature(kSignatureBytes, '\0');
  size_t size = signature.size();
  ensure(EVP_DigestSignInit(context.get(), nullptr, nullptr, nullptr, secret.get()) == 1 &&
             EVP_DigestSign(context.get(), reinterpret_cast<unsigned char*>(signature.data()),
                            &size, message.bytes.data(), message.bytes.size()) == 1,
         "OpenSSL could not sign");
  return signature;
}

std::set<PublicKey> read_public_keys(const std::filesystem::path& file) {
  constexpr std::string_view kBegin = "-----BEGIN ";
  const std::string text = read_text(file);
  std::set<PublicKey> keys;
  size_t start = text.find(kBegin);
  do {
    const size_t end = text.find(kBegin, start + 1);
    const std::string block = start == std::string::npos ? "" : text.substr(start, end - start);
    const Key key(block.starts_with("-----BEGIN PUBLIC KEY")
                      ? PEM_read_bio_PUBKEY(stream_of(block).get(), nullptr, no_passphrase, nullptr)
                      : nullptr,
                  EVP_PKEY_free);
    if (!is_ed25519(key)) {
      throw Error(file.string() +
                  " must hold Ed25519 public keys alone, as `openssl pkey -pubout` writes them");
    }
    keys.insert(raw(EVP_PKEY_get_raw_public_key, key));
    start = end;
  } while (start != std::string::npos);
  return keys;
}

bool is_signed_by(const PublicKey& signer, std::string_view signature, std::string_view space,
                  const Digest& key, const Entry& entry) {
  const Key verifier(EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, nullptr, signer.bytes.data(),
                                                 signer.bytes.size()),
                     EVP_PKEY_free);
  const Context context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  const Digest message = statement(space, key, entry);
  const bool is_valid =
      verifier &&
      EVP_DigestVerifyInit(context.get(), nullptr, nullptr, nullptr, verifier.get()) == 1 &&
      EVP_DigestVerify(context.get(), reinterpret_cast<const unsigned char*>(signature.data()),
                       signature.size(), message.bytes.data(), message.bytes.size()) == 1;
  ERR_clear_error();
  return is_valid;
}

}  // namespace stoker::artifact
