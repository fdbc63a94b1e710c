#pragma once

#include <chrono>
#include <cstdint>

#include "artifact/store/batch.h"
#include "cache_server/fleet/options.h"

namespace stoker::cache_server {

struct ApiOptions {
  uint64_t max_stored_bytes = uint64_t{20} << 30;
  // A build renews its leases each second.
  std::chrono::milliseconds lease_time = std::chrono::seconds(5);
  bool logs_requests = false;
  fleet::FleetOptions fleet;

  uint64_t max_key_list_bytes = 4 << 20;
  uint64_t max_batch_bytes = artifact::kMaxBatchBytes;     // An upload, or a lookup's answer.
  uint64_t max_expanded_bytes = artifact::kMaxEntryBytes;  // An upload's blobs, decompressed.
};

}  // namespace stoker::cache_server
