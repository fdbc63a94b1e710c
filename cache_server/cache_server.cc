#include "cache_server/cache_server.h"

#include <algorithm>
#include <list>
#include <optional>

#include "cache_server/api/api.h"
#include "cache_server/operation/routine.h"
#include "cache_server/operation/statistics.h"
#include "cache_server/storage/eviction.h"

namespace stoker::cache_server {

namespace {

constexpr std::chrono::seconds kTick{1};
// It reads every node's record.
constexpr std::chrono::milliseconds kLongestSurveyPause{15'000};

}  // namespace

class CacheServer::Parts {
 public:
  Parts(const ServerSettings& settings, FILE* log_file)
      : log_(log_file),
        tokens_(settings.tokens_file),
        storage_(open_backends(settings.backends), settings.hot_bytes),
        context_{storage_, tokens_, log_, settings.api},
        api_(context_) {
    context_.metrics.max_stored_bytes.Set(static_cast<double>(settings.api.max_stored_bytes));
    logging_errors("storage failed", [&] { probe(); });
    http_.emplace(settings.address, api_, settings.http);
    log_.write(Level::kInfo, "started", {{"url", http_->url()}});
    if (!settings.address.is_loopback() && settings.http.certificate.empty()) {
      log_.write(Level::kWarning, "no TLS, so tokens and kernels cross the network in the clear");
    }
    // Each has its own thread, so that a slow back end delays no other.
    routines_.emplace_back(log_, "tokens", kTick,
                           [this](const std::stop_token&) { reload_tokens(); });
    routines_.emplace_back(log_, "readiness", kTick, [this](const std::stop_token&) { probe(); });
    routines_.emplace_back(log_, "eviction", kTick,
                           [this](const std::stop_token& stop) { trim(stop); });
    routines_.emplace_back(log_, "restoring", kTick,
                           [this](const std::stop_token&) { storage_.restore(); });
    routines_.emplace_back(log_, "saving pins", std::chrono::minutes(1),
                           [this](const std::stop_token&) { save_pins(storage_); });
    routines_.emplace_back(log_, "sweep", kLongestUpload, [this](const std::stop_token& stop) {
      sweep(storage_, kLongestUpload, stop);
      prune_model_notes(storage_);
    });
    routines_.emplace_back(log_, "fleet",
                           std::min(settings.api.fleet.node_timeout / 4, kLongestSurveyPause),
                           [this](const std::stop_token&) { context_.fleet.survey(); });
  }

  ~Parts() {
    context_.fleet.room().close();  // Or the agents' polls would count as requests in progress.
    http_.reset();
    routines_.clear();
    logging_errors("storage failed", [&] { storage_.flush(); });
    log_.write(Level::kInfo, "stopped");
  }

  const http::Server& http() const { return *http_; }

  void reload() {
    logging_errors("reload failed", [&] { reload_tokens(); });
    logging_errors("reload failed", [&] { http_->reload_certificate(); });
  }

  void announce_stop() {
    context_.is_stopping = true;
    log_.write(Level::kInfo, "stopping");
  }

 private:
  void logging_errors(const char* event, const std::function<void()>& action) {
    try {
      action();
    } catch (const std::exception& error) {
      log_.write(Level::kError, event, {{"cause", error.what()}});
    }
  }

  void reload_tokens() {
    try {
      if (tokens_.reload()) log_.write(Level::kInfo, "tokens reloaded");
      context_.metrics.tokens_valid.Set(1);
    } catch (const Error&) {
      context_.metrics.tokens_valid.Set(0);
      throw;
    }
  }

  void probe() {
    try {
      storage_.check_ready();
      context_.storage_is_ready = true;
    } catch (const Error&) {
      context_.storage_is_ready = false;
      throw;
    }
  }

  void trim(const std::stop_token& stop) {
    const auto stored_bytes = [&] {
      const uint64_t bytes = used_bytes(storage_.index().counters());
      context_.metrics.stored_bytes.Set(static_cast<double>(bytes));
      return bytes;
    };
    const uint64_t limit = context_.options.max_stored_bytes;
    storage_.flush();
    if (stored_bytes() <= limit) return;
    // Going a little below the limit makes for fewer, larger rounds.
    const Freed freed = evict(storage_, limit - limit / 20, stop);
    context_.metrics.evicted_items.Increment(static_cast<double>(freed.items));
    if (freed.items > 0) {
      log_.write(Level::kInfo, "evicted", {{"items", freed.items}, {"bytes", freed.bytes}});
    } else if (stored_bytes() > limit && !stop.stop_requested()) {
      throw Error("pins hold more than the size limit, so nothing else can stay cached");
    }
  }

  Log log_;
  Tokens tokens_;
  Storage storage_;
  Context context_;
  Api api_;
  std::optional<http::Server> http_;
  std::list<Routine> routines_;
};

CacheServer::CacheServer(const ServerSettings& settings, FILE* log)
    : parts_(std::make_unique<Parts>(settings, log)) {}

CacheServer::~CacheServer() = default;

http::Address CacheServer::address() const { return parts_->http().address(); }
std::string CacheServer::url() const { return parts_->http().url(); }
void CacheServer::reload() { parts_->reload(); }
void CacheServer::announce_stop() { parts_->announce_stop(); }

}  // namespace stoker::cache_server
