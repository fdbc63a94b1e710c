#include "cache_server/storage/sqlite_index.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "artifact/error.h"
#include "cache_server/storage/pool.h"
#include "cache_server/storage/sqlite.h"

namespace stoker::cache_server {
namespace {

using Clock = std::chrono::steady_clock;
using sqlite::Connection;
using sqlite::Rows;

// In WAL mode only synchronous=FULL syncs each commit. `data` comes last in its row, so that
// reading the other columns skips it.
constexpr const char* kSetUp = R"(
  PRAGMA journal_mode = WAL;
  PRAGMA synchronous = FULL;
  PRAGMA journal_size_limit = 16777216;
  BEGIN;
  CREATE TABLE IF NOT EXISTS items (
    name BLOB PRIMARY KEY NOT NULL, used INTEGER, space INTEGER, version BLOB, size INTEGER,
    compile_ms INTEGER, is_object INTEGER, data BLOB);
  CREATE INDEX IF NOT EXISTS items_by_use ON items (used);
  CREATE TABLE IF NOT EXISTS records (
    table_name BLOB, name BLOB, value BLOB, PRIMARY KEY (table_name, name));
  CREATE TABLE IF NOT EXISTS counters (name BLOB PRIMARY KEY NOT NULL, value INTEGER);
  COMMIT;
)";

void add(Connection& database, const Counters& amounts) {
  for (const auto& [name, amount] : amounts) {
    database.run(
        "INSERT INTO counters VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = value + ?2",
        {name, amount});
  }
}

void tally(Counters& usage, const std::string& item, int64_t count, int64_t bytes) {
  const std::string group = item.substr(0, item.rfind('/'));
  usage[group + "/count"] += count;
  usage[group + "/bytes"] += bytes;
}

bool remove(Connection& database, const LastUse& use, Counters& usage) {
  Rows removed = database.query("DELETE FROM items WHERE name = ? AND used <= ? RETURNING space",
                                {use.name, use.moment});
  if (!removed.next()) return false;
  tally(usage, use.name, -1, -removed.integer(0));
  return true;
}

void insert(Connection& database, const std::string& name, const Item& item, Moment moment,
            Counters& usage) {
  const auto space = static_cast<int64_t>(item.space());
  remove(database, {name, INT64_MAX}, usage);
  database.run("INSERT INTO items VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
               {name, moment, space, item.version, static_cast<int64_t>(item.size),
                static_cast<int64_t>(item.compile_ms), int64_t{item.is_object}, item.data});
  tally(usage, name, 1, space);
}

void mark_used(Connection& database, const std::string& name, Moment moment) {
  database.run("UPDATE items SET used = ?2 WHERE name = ?1 AND used < ?2", {name, moment});
}

std::string first_value(Rows rows) { return rows.next() ? std::string(rows.bytes(0)) : ""; }

std::string record_in(Connection& database, const std::string& table, const std::string& name) {
  return first_value(
      database.query("SELECT value FROM records WHERE table_name = ? AND name = ?", {table, name}));
}

void put_record(Connection& database, const std::string& table, const std::string& name,
                const std::string& value) {
  database.run("DELETE FROM records WHERE table_name = ? AND name = ?", {table, name});
  if (!value.empty()) database.run("INSERT INTO records VALUES (?, ?, ?)", {table, name, value});
}

class DirectoryLock {
 public:
  explicit DirectoryLock(const std::filesystem::path& root)
      : file_(root / "LOCK", O_RDWR | O_CREAT) {
    if (file_ && flock(file_.get(), LOCK_EX | LOCK_NB) == 0) return;
    if (errno != EWOULDBLOCK) artifact::throw_file_error("lock", root);
    throw Error("another server is using " + root.string() +
                "; stop it or choose another directory");
  }

 private:
  artifact::FileDescriptor file_;
};

// Space that is kept back from uploads, since even a removal must first be written to the log.
class Reserve {
 public:
  explicit Reserve(const std::filesystem::path& root)
      : path_(root / "RESERVE"),
        bytes_(static_cast<off_t>(std::min(kMaxBytes, std::filesystem::space(root).capacity / 3))) {
  }

  void hold() {
    if (is_held_) return;
    const artifact::FileDescriptor file(path_, O_WRONLY | O_CREAT);
    if (const int code = file ? posix_fallocate(file.get(), 0, bytes_) : errno) {
      release();
      artifact::throw_file_error("write", path_, code);
    }
    is_held_ = true;
  }

  void release() {
    unlink(path_.c_str());
    is_held_ = false;
  }

 private:
  static constexpr uintmax_t kMaxBytes = 16 << 20;

  std::filesystem::path path_;
  off_t bytes_;
  bool is_held_ = false;
};

class SqliteIndex : public Index {
 public:
  explicit SqliteIndex(const artifact::StoreDirectory& directory)
      : lock_(directory.root()),
        reserve_(directory.root()),
        file_(directory.root() / "index.sqlite"),
        writer_(file_) {
    reserve_.release();  // The disk may be full.
    writer_.run_script(kSetUp);
    directory.remove_leftovers(std::chrono::seconds(0));
    directory.sync();
  }

  Items find(const Names& names, Detail detail) override {
    Items items;
    read([&](Connection& database) {
      for (const std::string& name : names) {
        Rows row = database.query(
            "SELECT version, size, compile_ms, is_object, iif(?, data, x'') FROM items "
            "WHERE name = ?",
            {int64_t{detail == Detail::kWithData}, name});
        if (!row.next()) continue;
        items[name] = {.version = std::string(row.bytes(0)),
                       .size = static_cast<uint64_t>(row.integer(1)),
                       .compile_ms = static_cast<uint64_t>(row.integer(2)),
                       .is_object = row.integer(3) != 0,
                       .data = std::string(row.bytes(4))};
      }
    });
    return items;
  }

  bool apply(std::span<const Change> changes) override {
    const std::scoped_lock lock(writer_mutex_);
    reserve_.hold();
    return transact([&](Connection& database) {
      Counters usage;
      for (const Change& change : changes) {
        if (first_value(database.query("SELECT version FROM items WHERE name = ?",
                                       {change.name})) != change.expected_version) {
          return false;
        }
        if (change.item) insert(database, change.name, *change.item, change.moment, usage);
        if (!change.item) mark_used(database, change.name, change.moment);
      }
      add(database, usage);
      return true;
    });
  }

  void touch(std::span<const LastUse> uses) override {
    write([&](Connection& database) {
      for (const LastUse& use : uses) mark_used(database, use.name, use.moment);
      return true;
    });
  }

  std::vector<LastUse> least_recently_used(size_t count) override {
    std::vector<LastUse> uses;
    read([&](Connection& database) {
      Rows rows = database.query("SELECT name, used FROM items ORDER BY used LIMIT ?",
                                 {static_cast<int64_t>(count)});
      while (rows.next()) uses.push_back({std::string(rows.bytes(0)), rows.integer(1)});
    });
    return uses;
  }

  Names remove_unused(std::span<const LastUse> uses) override {
    Names removed;
    write([&](Connection& database) {
      removed.clear();
      Counters usage;
      for (const LastUse& use : uses) {
        if (remove(database, use, usage)) removed.push_back(use.name);
      }
      add(database, usage);
      return true;
    });
    return removed;
  }

  Names lease(const Names& names, const LeaseRequest& request) override {
    const std::scoped_lock lock(leases_mutex_);
    const Clock::time_point time = Clock::now();
    std::erase_if(leases_, [&](const auto& lease) { return lease.second.end <= time; });
    Names granted;
    for (const std::string& name : names) {
      const auto lease = leases_.find(name);
      if (lease != leases_.end() && lease->second.holder != request.holder) continue;
      if (granted.size() < request.count) {
        leases_[granted.emplace_back(name)] = {request.holder, time + request.duration};
      } else {
        leases_.erase(name);
      }
    }
    return granted;
  }

  void end_leases(const Names& names) override {
    const std::scoped_lock lock(leases_mutex_);
    for (const std::string& name : names) leases_.erase(name);
  }

  std::map<std::string, std::string> records(const std::string& table) override {
    std::map<std::string, std::string> values;
    read([&](Connection& database) {
      Rows rows = database.query("SELECT name, value FROM records WHERE table_name = ?", {table});
      while (rows.next()) values.emplace(rows.bytes(0), rows.bytes(1));
    });
    return values;
  }

  std::string record(const std::string& table, const std::string& name) override {
    std::string value;
    read([&](Connection& database) { value = record_in(database, table, name); });
    return value;
  }

  bool set_record(const std::string& table, const std::string& name, const std::string& value,
                  const std::optional<std::string>& expected) override {
    return write([&](Connection& database) {
      if (expected && record_in(database, table, name) != *expected) return false;
      put_record(database, table, name, value);
      return true;
    });
  }

  std::vector<std::string> find_records(const std::string& table, const Names& names) override {
    std::vector<std::string> values;
    read([&](Connection& database) {
      for (const std::string& name : names) values.push_back(record_in(database, table, name));
    });
    return values;
  }

  Names exchange_records(const std::string& table, std::span<const RecordChange> changes) override {
    Names refused;
    write([&](Connection& database) {
      refused.clear();
      for (const auto& [name, expected, value] : changes) {
        if (record_in(database, table, name) == expected) {
          put_record(database, table, name, value);
        } else {
          refused.push_back(name);
        }
      }
      return true;
    });
    return refused;
  }

  Counters counters() override {
    Counters values;
    read([&](Connection& database) {
      Rows rows = database.query("SELECT name, value FROM counters");
      while (rows.next()) values.emplace(rows.bytes(0), rows.integer(1));
    });
    return values;
  }

  void add_to_counters(const Counters& amounts) override {
    write([&](Connection& database) {
      add(database, amounts);
      return true;
    });
  }

  std::string check() override {
    // An open database goes on answering after its directory has gone.
    if (access(file_.c_str(), R_OK) != 0) artifact::throw_file_error("read", file_);
    counters();
    return "";
  }

 private:
  struct Lease {
    std::string holder;
    Clock::time_point end;
  };

  template <typename Action>
  void read(const Action& action) {
    std::unique_ptr<Connection> reader = readers_.take();
    if (!reader) reader = std::make_unique<Connection>(file_);
    {
      // One transaction takes the file's lock once for all the rows.
      sqlite::Transaction snapshot(*reader);
      action(*reader);
      snapshot.commit();
    }
    readers_.give_back(std::move(reader));
  }

  // For all but uploads. On a full disk, `action` runs twice.
  template <typename Action>
  bool write(const Action& action) {
    const std::scoped_lock lock(writer_mutex_);
    try {
      return transact(action);
    } catch (const artifact::DiskFullError&) {
      reserve_.release();
      writer_.run_script("PRAGMA wal_checkpoint(TRUNCATE)");
      return transact(action);
    }
  }

  // Commits if `action` returns true.
  template <typename Action>
  bool transact(const Action& action) {
    sqlite::Transaction transaction(writer_);
    if (!action(writer_)) return false;
    transaction.commit();
    return true;
  }

  DirectoryLock lock_;
  Reserve reserve_;
  std::filesystem::path file_;
  std::mutex writer_mutex_;
  Connection writer_;
  Pool<Connection> readers_;
  // They only save work, so they need not outlive the server.
  std::mutex leases_mutex_;
  std::unordered_map<std::string, Lease> leases_;
};

}  // namespace

std::unique_ptr<Index> open_sqlite_index(const artifact::StoreDirectory& directory) {
  return std::make_unique<SqliteIndex>(directory);
}

}  // namespace stoker::cache_server
