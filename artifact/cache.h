#pragma once

#include <chrono>
#include <functional>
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

using CompileTimes = std::map<Digest, std::chrono::milliseconds>;

// Given a key and its entry, returns the other entries that it contains: a model's kernels.
using PartsOf = std::function<CacheEntries(const Digest&, const CacheEntry&)>;

struct Claim {
  CacheEntries found;           // Another build has made these meanwhile.
  std::vector<Digest> granted;  // These are the caller's to make.
};

// All that the compiler knows about caching. Calls take batches, so that the round trips of a hit
// do not grow with the model.
class Cache {
 public:
  virtual ~Cache() = default;

  // The entries that are present and whole, with every digest checked. Anything less is a miss.
  // An entry that this passes on to a shared cache takes its parts along.
  virtual CacheEntries get(std::span<const Digest> keys, const PartsOf& parts_of = {}) = 0;

  // Shares out the work of making entries among the builds that miss them. `keys` are all that the
  // caller still lacks, starting with those that it is making, and it can take on about `count`. A
  // key that is neither found nor granted is another build's, for now. Call it again within a
  // second, to keep what was granted. Every key is found or granted in bounded time.
  //
  // This only saves work: two builds may be granted the same key.
  virtual Claim claim(std::span<const Digest> keys, size_t count) = 0;

  // `times` says how long some of the entries took to make.
  virtual void put(const CacheEntries& entries, const CompileTimes& times = {}) = 0;
};

}  // namespace stoker::artifact
