#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "artifact/digest.h"

namespace stoker::artifact {

// What one key stands for: an ordered list of blobs, uncompressed. Stores keep each distinct blob
// once, under its digest, so a model's entry and its kernels' entries share their cubins.
using CacheEntry = std::vector<std::string>;
using CacheEntries = std::map<Digest, CacheEntry>;

// All that the compiler knows about caching. Calls take batches, so that their cost in round trips
// does not grow with the model.
class Cache {
 public:
  virtual ~Cache() = default;

  // The entries that are present and whole, with every digest checked. Anything less is a miss.
  virtual CacheEntries get(std::span<const Digest> keys) = 0;
  virtual void put(const CacheEntries& entries) = 0;
};

}  // namespace stoker::artifact
