#include "cache_server/storage/sqlite_index.h"

#include <sqlite3.h>

#include <string>
#include <string_view>
#include <utility>

#include "artifact/error.h"
#include "artifact/store/store_file.h"

namespace stoker::cache_server {
namespace {

using artifact::Digest;
using artifact::Entries;

constexpr int kBusyTimeoutMs = 5000;

// In WAL mode only synchronous=FULL syncs each commit.
constexpr const char* kSetUp = R"(
  PRAGMA journal_mode = WAL;
  PRAGMA synchronous = FULL;
  CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY NOT NULL, record BLOB NOT NULL);
)";

[[noreturn]] void fail(sqlite3* database) {
  const int code = sqlite3_errcode(database);
  const std::string message = "the index " + std::string(sqlite3_db_filename(database, "main")) +
                              " failed: " + sqlite3_errmsg(database);
  // SQLite calls a spent quota an I/O error.
  if (code == SQLITE_FULL ||
      (code == SQLITE_IOERR && artifact::means_no_space(sqlite3_system_errno(database)))) {
    throw artifact::DiskFullError(message);
  }
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) {
    throw Error(message + ". Stop the server and remove index.sqlite*; builds will fill it again.");
  }
  throw Error(message);
}

void execute(sqlite3* database, const char* sql) {
  if (sqlite3_exec(database, sql, nullptr, nullptr, nullptr) != SQLITE_OK) fail(database);
}

class Statement {
 public:
  Statement(sqlite3* database, const char* sql) : database_(database) {
    if (sqlite3_prepare_v2(database, sql, -1, &statement_, nullptr) != SQLITE_OK) fail(database);
  }
  Statement(const Statement&) = delete;
  Statement& operator=(const Statement&) = delete;
  ~Statement() { sqlite3_finalize(statement_); }

  // Runs it with these blobs for its parameters, and returns whether it gave a row.
  bool run(std::initializer_list<std::string_view> blobs) {
    sqlite3_reset(statement_);
    int parameter = 0;
    for (const std::string_view blob : blobs) {
      const int code =
          sqlite3_bind_blob64(statement_, ++parameter, blob.data(), blob.size(), SQLITE_STATIC);
      if (code != SQLITE_OK) fail(database_);
    }
    const int code = sqlite3_step(statement_);
    if (code != SQLITE_ROW && code != SQLITE_DONE) fail(database_);
    return code == SQLITE_ROW;
  }

  std::string_view first_column() const {
    const auto* const data = static_cast<const char*>(sqlite3_column_blob(statement_, 0));
    return {data, static_cast<size_t>(sqlite3_column_bytes(statement_, 0))};
  }

 private:
  sqlite3* database_;
  sqlite3_stmt* statement_ = nullptr;
};

class Transaction {
 public:
  explicit Transaction(sqlite3* database) : database_(database) { execute(database, "BEGIN"); }
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction() {
    const bool is_open = sqlite3_get_autocommit(database_) == 0;
    if (is_open) sqlite3_exec(database_, "ROLLBACK", nullptr, nullptr, nullptr);
  }

  void commit() { execute(database_, "COMMIT"); }

 private:
  sqlite3* database_;
};

std::string_view bytes_of(const Digest& digest) {
  return {reinterpret_cast<const char*>(digest.bytes.data()), digest.bytes.size()};
}

}  // namespace

SqliteIndex::Connection::Connection(const std::filesystem::path& file)
    : database(nullptr, sqlite3_close) {
  sqlite3* opened = nullptr;
  const int code =
      sqlite3_open_v2(file.c_str(), &opened,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  database.reset(opened);
  if (code != SQLITE_OK) throw Error("cannot open " + file.string() + ": " + sqlite3_errstr(code));
  sqlite3_busy_timeout(opened, kBusyTimeoutMs);
  execute(opened, kSetUp);
}

SqliteIndex::SqliteIndex(const std::filesystem::path& file) : writer_(file), reader_(file) {}

Entries SqliteIndex::find(std::span<const Digest> keys) {
  const std::scoped_lock lock(reader_.mutex);
  // One transaction takes the file's lock once for all the keys.
  const Transaction snapshot(reader_.database.get());
  Statement select(reader_.database.get(), "SELECT record FROM entries WHERE key = ?");
  Entries entries;
  for (const Digest& key : keys) {
    if (entries.contains(key) || !select.run({bytes_of(key)})) continue;
    if (auto entry = artifact::decode_stored_entry(key, select.first_column())) {
      entries.emplace(key, std::move(*entry));
    }
  }
  return entries;
}

void SqliteIndex::put(const Entries& entries) {
  const std::scoped_lock lock(writer_.mutex);
  Transaction transaction(writer_.database.get());
  Statement insert(writer_.database.get(), "INSERT OR REPLACE INTO entries VALUES (?, ?)");
  for (const auto& [key, entry] : entries) {
    insert.run({bytes_of(key), artifact::encode_entry(key, entry)});
  }
  transaction.commit();
}

}  // namespace stoker::cache_server
