#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "artifact/fleet/messages.h"
#include "client/cache/open_cache.h"

namespace stoker::client {

// The part of an agent's work that opens the driver. It runs in a process of its own, so that the
// agent never keeps a GPU open, outlives a driver that crashes, and sees one that is installed
// later.
struct Job {
  std::string device;
  std::vector<artifact::Architecture> architectures;
  std::optional<uint64_t> disk_limit;
  std::optional<artifact::ReleaseReference> release;  // Without one, it only finds the GPUs.
};

using Tell = std::function<void(const artifact::fleet::Inventory&)>;

// Tells of its progress now and then. What it tells last is the outcome, which may be a failure.
void run_job(const Job& job, const CacheSettings& settings, const Tell& tell);

}  // namespace stoker::client
