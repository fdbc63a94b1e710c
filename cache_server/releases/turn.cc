#include "cache_server/releases/turn.h"

#include <chrono>
#include <thread>

#include "artifact/store/store_file.h"
#include "cache_server/http/message.h"

namespace stoker::cache_server {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kLifetime{30};
// A client's four tries outlast a turn that was left behind.
constexpr std::chrono::seconds kLongestWait{10};
constexpr std::chrono::milliseconds kPause{5};

}  // namespace

// No namespace starts with an underscore, so this is no item's lease.
Turn::Turn(Index& index, const std::string& name)
    : index_(index), names_{"_turn/" + name}, holder_(artifact::random_name()) {
  const Clock::time_point deadline = Clock::now() + kLongestWait;
  try {
    while (index_.lease(names_, {holder_, 1, kLifetime}).empty()) {
      if (Clock::now() > deadline) {
        throw http::Refusal(503, "another request is changing " + name + "; try again");
      }
      std::this_thread::sleep_for(kPause);
    }
  } catch (const artifact::DiskFullError&) {  // NOLINT(bugprone-empty-catch)
    // A full Redis takes no new record either, and must still let a release be deleted.
  }
}

Turn::~Turn() {
  try {
    index_.lease(names_, {.holder = holder_, .count = 0});
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // It will lapse.
  }
}

}  // namespace stoker::cache_server
