#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "artifact/digest.h"
#include "artifact/store/batch.h"
#include "artifact/store/entry.h"

namespace stoker::cache_server {

// Where a server keeps entries and blobs. Methods are thread-safe and may block. They throw
// `artifact::DiskFullError` for want of space, and `Error` for any other failure.
class Storage {
 public:
  virtual ~Storage() = default;

  // The entries whose blobs are all present. Blobs are not hashed here: clients check them.
  virtual artifact::Entries find(std::span<const artifact::Digest> keys) = 0;

  // A blob's zstd frame.
  virtual std::optional<std::string> read_blob(const artifact::Digest& digest) = 0;

  // Stores an upload whose blobs the caller has checked, replacing any damaged copies of them.
  // Returns the keys that already have a different, sound result: nothing is kept of those entries.
  // On return the rest is durable; on a throw nothing new is left.
  virtual std::vector<artifact::Digest> commit(artifact::Batch upload) = 0;

  // Throws, with the reason, unless reads can be served.
  virtual void check_ready() = 0;
};

}  // namespace stoker::cache_server
