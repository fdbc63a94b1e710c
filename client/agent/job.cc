#include "client/agent/job.h"

#include <algorithm>
#include <chrono>

#include "client/agent/shelf.h"
#include "client/release/prewarm.h"

namespace stoker::client {
namespace {

using artifact::fleet::Gpus;
using artifact::fleet::Holding;
using artifact::fleet::Inventory;
using artifact::fleet::State;
using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kProgressInterval{250};

std::vector<Gpus> by_kind(const std::vector<Gpu>& gpus) {
  std::vector<Gpus> kinds;
  for (const Gpu& gpu : gpus) {
    auto kind = std::ranges::find_if(kinds, [&](const Gpus& known) {
      return known.architecture == gpu.architecture && known.name == gpu.name;
    });
    if (kind == kinds.end()) {
      kind = kinds.insert(kind, {gpu.name, gpu.architecture, gpu.ordinal ? gpu.driver_version : 0});
    }
    if (gpu.ordinal) ++kind->count;
  }
  return kinds;
}

// Leaves the outcome in the inventory's one holding.
void fetch(const Job& job, const CacheSettings& settings, const NodeGpus& node,
           Inventory& inventory, const Tell& tell) {
  Holding& holding = inventory.holdings.front();
  Clock::time_point next_word;
  const auto on_progress = [&](const Progress& progress) {
    holding.fetched_bytes = progress.bytes;
    holding.needed_bytes = progress.total_bytes;
    if (Clock::now() < next_word) return;
    next_word = Clock::now() + kProgressInterval;
    tell(inventory);
  };
  const PrewarmOptions options{.gpus = node.gpus,
                               .holder = Shelf::kHolder,
                               .disk_limit = job.disk_limit,
                               .on_progress = on_progress};
  bool is_verified = false;
  Shelf(settings).advance_to(holding.release, [&] {
    is_verified = prewarm(holding.release, settings, options).is_verified;
  });
  holding.state = is_verified ? State::kVerified : State::kFetched;
  if (is_verified) return;
  holding.reason = "no kernel was loaded: " +
                   (node.no_driver.empty() ? "it lacks a GPU that --arch names" : node.no_driver);
}

}  // namespace

void run_job(const Job& job, const CacheSettings& settings, const Tell& tell) {
  Inventory inventory;
  if (job.release) inventory.holdings = {{.release = *job.release, .state = State::kFetching}};
  try {
    const NodeGpus node = find_gpus(job.device, job.architectures);
    inventory.gpus = by_kind(node.gpus);
    if (job.release) fetch(job, settings, node, inventory, tell);
  } catch (const std::runtime_error& error) {
    if (!job.release) throw;
    Holding& holding = inventory.holdings.front();
    holding.state = State::kFailed;
    holding.failure = name_of(failure_of(error));
    holding.reason = error.what();
  }
  tell(inventory);
}

}  // namespace stoker::client
