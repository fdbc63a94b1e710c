#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "cache_server/storage/index.h"
#include "cache_server/storage/object_store.h"

namespace stoker::cache_server {

// Small named values that must not be lost, such as pins. An empty value is an absent one.
//
// Redis may lose acknowledged writes in a restart or a failover. So where there is a `backup`, a
// record goes there first, and is copied back before any read that follows such an event.
class Records {
 public:
  // `after_restore` gets the index's epoch, and reads wait for it too.
  Records(Index& index, ObjectStore* backup, std::function<void(const std::string&)> after_restore)
      : index_(index), backup_(backup), after_restore_(std::move(after_restore)) {}

  std::map<std::string, std::string> list(const std::string& table);
  std::string get(const std::string& table, const std::string& name);
  // A table is a plain name. After a throw, the write may still take effect later.
  void set(const std::string& table, const std::string& name, const std::string& value);

  // Copies the records back if need be, as each read does. Returns the epoch that they are of.
  std::string restore();

 private:
  void restore_one(const ListedObject& object);

  Index& index_;
  ObjectStore* backup_;
  std::function<void(const std::string&)> after_restore_;
  std::mutex restoring_;
  std::optional<std::string> restored_epoch_;
};

}  // namespace stoker::cache_server
