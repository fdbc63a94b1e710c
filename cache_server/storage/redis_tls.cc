#include "cache_server/storage/redis_tls.h"

#include <hiredis/hiredis.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <unistd.h>

#include <cstdio>

#include "artifact/error.h"
#include "artifact/store/authorities.h"

namespace stoker::cache_server {
namespace {

SSL* session_of(const redisContext* context) { return static_cast<SSL*>(context->privctx); }

ssize_t fail(redisContext* context) {
  const long verdict = SSL_get_verify_result(session_of(context));
  const char* reason = verdict != X509_V_OK ? X509_verify_cert_error_string(verdict)
                                            : ERR_reason_error_string(ERR_peek_error());
  // The socket blocks, so this is its time-out.
  const bool timed_out = SSL_want(session_of(context)) != SSL_NOTHING && errno == EAGAIN;
  if (reason == nullptr) reason = timed_out ? "timed out" : "the connection was closed";
  context->err = timed_out ? REDIS_ERR_TIMEOUT : REDIS_ERR_OTHER;
  std::snprintf(context->errstr, sizeof context->errstr, "TLS: %s", reason);
  ERR_clear_error();
  return -1;
}

ssize_t read_some(redisContext* context, char* buffer, size_t capacity) {
  size_t count = 0;
  if (SSL_read_ex(session_of(context), buffer, capacity, &count) != 1) return fail(context);
  return static_cast<ssize_t>(count);
}

ssize_t write_all(redisContext* context) {
  size_t count = 0;
  if (SSL_write_ex(session_of(context), context->obuf, sdslen(context->obuf), &count) != 1) {
    return fail(context);
  }
  return static_cast<ssize_t>(count);
}

constexpr redisContextFuncs kHooks{
    .close = [](redisContext* context) { close(context->fd); },
    .free_privctx = [](void* session) { SSL_free(static_cast<SSL*>(session)); },
    .read = read_some,
    .write = write_all};

}  // namespace

RedisTls::RedisTls(const std::filesystem::path& ca_file)
    : settings_(SSL_CTX_new(TLS_client_method()), SSL_CTX_free) {
  ensure(settings_ != nullptr, "OpenSSL could not start");
  SSL_CTX_set_min_proto_version(settings_.get(), TLS1_2_VERSION);
  SSL_CTX_set_verify(settings_.get(), SSL_VERIFY_PEER, nullptr);
  const artifact::Authorities trusted(ca_file);
  if (SSL_CTX_load_verify_locations(settings_.get(), trusted.file(), trusted.folders()) != 1) {
    throw Error(std::string("cannot read PEM certificates from ") +
                (trusted.file() != nullptr ? trusted.file() : trusted.folders()));
  }
}

void RedisTls::start(redisContext& context, const std::string& host) const {
  SSL* const session = SSL_new(settings_.get());
  if (session == nullptr) throw std::bad_alloc();
  context.privctx = session;
  context.funcs = &kHooks;
  ERR_clear_error();
  if (SSL_set_fd(session, context.fd) != 1 || SSL_set1_host(session, host.c_str()) != 1 ||
      SSL_set_tlsext_host_name(session, host.c_str()) != 1 || SSL_connect(session) != 1) {
    fail(&context);
  }
}

}  // namespace stoker::cache_server
