#include "client/release/registry.h"

#include <random>
#include <thread>
#include <utility>

#include "artifact/store/namespace_name.h"
#include "artifact/store/settings_text.h"

namespace stoker::client {
namespace {

using artifact::Digest;
using artifact::ReleaseReference;
using artifact::SignedRelease;
using std::chrono::milliseconds;
using std::chrono::seconds;

// A whole fleet may be sharing the server's link.
constexpr Patience kForTransfers{seconds(20), seconds(10), seconds(10)};
// The server copies a new tag's small blobs to S3 before it answers.
constexpr Patience kForPublishing{.balance = std::chrono::minutes(5)};
constexpr int kAttempts = 4;
constexpr milliseconds kFirstPause{250};  // Each is three times the one before.

bool has_url(const CacheSettings& settings) { return settings.url && !settings.url->empty(); }

Failure failure_for(long status) {
  if (status == 401 || status == 403) return Failure::kDenied;
  if (status == 404) return Failure::kNotFound;
  const bool may_pass = status == 408 || status == 429 || (status >= 500 && status != 507);
  return may_pass ? Failure::kNetwork : Failure::kOther;
}

std::string path_of(ReleaseReference reference) {
  reference.space.clear();
  return "/v1/releases/" + reference.text();
}

Trust trust_for(const SignedRelease& release, const CacheSettings& settings) try {
  return {release.reference.space, settings.signing_key, settings.trusted_keys};
} catch (const Error& error) {
  throw ReleaseError(Failure::kSignature, error.what());
}

}  // namespace

ReleaseReference qualified(ReleaseReference reference, const CacheSettings& settings) {
  if (reference.space.empty()) {
    reference.space = has_url(settings) ? ServerUrl::parse(*settings.url).space
                                        : std::string(artifact::kDefaultNamespace);
  }
  return reference;
}

void require_trusted(const SignedRelease& release, const CacheSettings& settings) {
  artifact::Batch signed_part{.entries = release.envelope.entries,
                              .signatures = release.envelope.signatures};
  if (trust_for(release, settings).remove_untrusted(signed_part) == 0) return;
  throw ReleaseError(Failure::kSignature,
                     release.reference.text() +
                         " has no signature by a trusted key. Push it with STOKER_SIGNING_KEY set "
                         "to one of those in STOKER_TRUSTED_KEYS.");
}

void sign(SignedRelease& release, const CacheSettings& settings) {
  artifact::Batch own{.entries = release.envelope.entries};
  trust_for(release, settings).sign(own);
  for (auto& [key, signatures] : own.signatures) release.envelope.signatures[key].merge(signatures);
}

Registry::Registry(const CacheSettings& settings, const std::string& space)
    : url_(require_server(settings, space)),
      access_(settings.access),
      patience_(kForTransfers),
      attempts_(kAttempts) {
  // Left to the first request, a bad file would pass for a failure of the network.
  try {
    if (!access_.token_file.empty()) artifact::read_secret(access_.token_file, "token");
  } catch (const Error& error) {
    throw ReleaseError(Failure::kDenied, error.what());
  }
}

bool Registry::is_available(const CacheSettings& settings) {
  return has_url(settings) && !is_offline();
}

void Registry::be_impatient() {
  patience_ = {};
  attempts_ = 1;
  server_.reset();
}

template <typename Decode>
auto Registry::decoded(const Decode& decode) const {
  try {
    return decode();
  } catch (const Error& error) {
    throw ReleaseError(Failure::kCorrupt, "cache server " + url_.base + ": " + error.what());
  }
}

SignedRelease Registry::get(const ReleaseReference& reference) {
  ReleaseReference full = reference;
  full.space = url_.space;
  const std::string answer = call("GET", path_of(full.digest ? full.without_tag() : full));
  return decoded([&] { return SignedRelease::open(full, artifact::decode_batch(answer)); });
}

std::optional<Digest> Registry::publish(const SignedRelease& release) {
  patience_.balance = kForPublishing.balance;
  server_.reset();
  const std::string answer =
      call("PUT", path_of(release.reference), encode_batch(release.envelope));
  const std::vector<Digest> previous = decoded([&] { return artifact::decode_keys(answer); });
  return previous.empty() ? std::nullopt : std::optional(previous.front());
}

void Registry::remove(const ReleaseReference& reference) { call("DELETE", path_of(reference)); }

std::string Registry::list(const std::string& name) {
  return call("GET", "/v1/releases" + (name.empty() ? "" : "?name=" + name));
}

std::vector<Digest> Registry::missing(Digests blobs) {
  const std::string answer = call("POST", "/v1/blobs/missing", artifact::encode_keys(blobs));
  return decoded([&] { return artifact::decode_keys(answer); });
}

void Registry::report_damaged(const Digest& blob) { call("POST", "/v1/blobs/check/" + blob.hex()); }

void Registry::upload(Frames frames) {
  call("PUT", "/v1/blobs", artifact::encode_batch({.frames = std::move(frames)}));
}

Frames Registry::download(Digests blobs) {
  if (blobs.size() > 1) {
    const std::string answer = call("POST", "/v1/blobs/fetch", artifact::encode_keys(blobs));
    return decoded([&] { return artifact::decode_batch(answer); }).frames;
  }
  // The server sends this without a copy, and a proxy may cache it.
  Frames frames;
  try {
    frames.emplace(blobs.front(), call("GET", "/v1/blobs/" + blobs.front().hex()));
  } catch (const ReleaseError& error) {
    if (error.failure() != Failure::kNotFound) throw;
  }
  return frames;
}

std::string Registry::call(const char* method, const std::string& path, std::string_view body) {
  milliseconds pause = kFirstPause;
  for (int attempt = 1;; ++attempt, pause *= 3) {
    try {
      if (!server_) server_ = std::make_unique<ServerClient>(url_, access_, patience_);
      return server_->call(method, path, body);
    } catch (const Error& error) {
      const auto* const refusal = dynamic_cast<const ServerRefusal*>(&error);
      const Failure failure = refusal ? failure_for(refusal->status()) : Failure::kNetwork;
      if (failure != Failure::kNetwork || attempt >= attempts_) {
        throw ReleaseError(failure, "cache server " + url_.base + ": " + error.what());
      }
    }
    server_.reset();  // A new connection may reach another server.
    // Nodes that failed together must not come back together.
    std::this_thread::sleep_for(pause / 2 + milliseconds(std::random_device()() % pause.count()));
  }
}

}  // namespace stoker::client
