#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "cache_server/storage/index.h"
#include "cache_server/storage/object_store.h"

namespace stoker::cache_server {

// What Redis knows of each pin's items, kept in S3 too: a small item whole, and a large one as the
// name of its object. Thread-safe.
//
// An `epoch` is what `Index::check` returned before the index's records were last restored.
class PinCopies {
 public:
  PinCopies(Index& index, ObjectStore& backup) : index_(index), backup_(backup) {}

  // Brings a pin's copy up to date with those of `items` that are present.
  void save(const std::string& pin, const Names& items, const std::string& epoch);
  void remove(const std::string& pin);
  // Puts back the items that the index has lost, once for each epoch.
  void restore(const std::string& epoch);

 private:
  void restore_pin(const std::string& pin, const Content& copy);
  void restore_items(const Items& saved);

  Index& index_;
  ObjectStore& backup_;
  std::mutex restoring_;
  std::optional<std::string> restored_epoch_;
};

}  // namespace stoker::cache_server
