#pragma once

#include <chrono>
#include <mutex>
#include <optional>
#include <string>

#include "artifact/error.h"

namespace stoker::cache_server {

// A back end that cannot be reached, as opposed to one that answers with a refusal.
class OutageError : public Error {
 public:
  using Error::Error;
};

// During an outage, lets one call at a time find out whether it is over, and fails the others at
// once. Otherwise a back end that hangs would soon hold every worker.
class Breaker {
 public:
  template <typename Action>
  auto call(const Action& action) {
    const bool is_probe = admit();
    try {
      auto result = action();
      settle(is_probe, std::nullopt);
      return result;
    } catch (const OutageError& error) {
      settle(is_probe, error.what());
      throw;
    } catch (...) {
      settle(is_probe, std::nullopt);
      throw;
    }
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kPause{250};

  bool admit() {
    const std::scoped_lock lock(mutex_);
    if (!outage_) return false;
    if (probing_ || Clock::now() < next_probe_) throw OutageError(*outage_);
    return probing_ = true;
  }

  void settle(bool was_probe, std::optional<std::string> outage) {
    const std::scoped_lock lock(mutex_);
    if (was_probe) probing_ = false;
    outage_ = std::move(outage);
    if (outage_) next_probe_ = Clock::now() + kPause;
  }

  std::mutex mutex_;
  std::optional<std::string> outage_;
  Clock::time_point next_probe_;
  bool probing_ = false;
};

}  // namespace stoker::cache_server
