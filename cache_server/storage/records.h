#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "cache_server/storage/index.h"
#include "cache_server/storage/object_store.h"

namespace stoker::cache_server {

// Small named values that must not be lost, such as pins. An empty value is an absent one.
//
// Redis may lose acknowledged writes in a restart or a failover. So where there is a `backup`, a
// record goes there first, and is copied back before any read that follows such an event.
class Records {
 public:
  Records(Index& index, ObjectStore* backup) : index_(index), backup_(backup) {}

  std::map<std::string, std::string> list(const std::string& table);
  std::string get(const std::string& table, const std::string& name);
  // A table is a plain name. After a throw, the write may still take effect later.
  void set(const std::string& table, const std::string& name, const std::string& value);

 private:
  void restore_if_needed();
  void restore(const ListedObject& object);

  Index& index_;
  ObjectStore* backup_;
  std::mutex restoring_;
  std::optional<std::string> restored_epoch_;
};

}  // namespace stoker::cache_server
