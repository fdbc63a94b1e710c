#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <span>

#include "artifact/digest.h"
#include "artifact/store/entry.h"

struct sqlite3;

namespace stoker::cache_server {

// Keys and their entries, in one SQLite file. Thread-safe; reads do not wait for a write's sync.
class SqliteIndex {
 public:
  explicit SqliteIndex(const std::filesystem::path& file);

  // Leaves out a damaged record.
  artifact::Entries find(std::span<const artifact::Digest> keys);
  // Adds or replaces all of them durably, or none.
  void put(const artifact::Entries& entries);

 private:
  struct Connection {
    explicit Connection(const std::filesystem::path& file);

    std::mutex mutex;
    std::unique_ptr<sqlite3, int (*)(sqlite3*)> database;
  };

  Connection writer_;
  Connection reader_;
};

}  // namespace stoker::cache_server
