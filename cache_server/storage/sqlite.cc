#include "cache_server/storage/sqlite.h"

#include <sqlite3.h>

#include <string>

#include "artifact/error.h"
#include "artifact/store/store_file.h"

namespace stoker::cache_server::sqlite {
namespace {

constexpr int kBusyTimeoutMs = 5000;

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

int bind(sqlite3_stmt* statement, int position, int64_t value) {
  return sqlite3_bind_int64(statement, position, value);
}

int bind(sqlite3_stmt* statement, int position, std::string_view value) {
  // A null pointer would bind NULL.
  const char* const data = value.empty() ? "" : value.data();
  return sqlite3_bind_blob64(statement, position, data, value.size(), SQLITE_STATIC);
}

}  // namespace

Rows::Rows(sqlite3_stmt* statement) : statement_(statement, sqlite3_reset) {}

bool Rows::next() {
  const int code = sqlite3_step(statement_.get());
  if (code != SQLITE_ROW && code != SQLITE_DONE) fail(sqlite3_db_handle(statement_.get()));
  return code == SQLITE_ROW;
}

int64_t Rows::integer(int column) const { return sqlite3_column_int64(statement_.get(), column); }

std::string_view Rows::bytes(int column) const {
  const auto* const data = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  return {data, static_cast<size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

Connection::Connection(const std::filesystem::path& file) : database_(nullptr, sqlite3_close) {
  sqlite3* opened = nullptr;
  const int code =
      sqlite3_open_v2(file.c_str(), &opened,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  database_.reset(opened);
  if (code != SQLITE_OK) throw Error("cannot open " + file.string() + ": " + sqlite3_errstr(code));
  sqlite3_busy_timeout(opened, kBusyTimeoutMs);
}

void Connection::run_script(const char* sql) {
  if (sqlite3_exec(database_.get(), sql, nullptr, nullptr, nullptr) != SQLITE_OK) {
    fail(database_.get());
  }
}

Rows Connection::query(const char* sql, Parameters parameters) {
  auto prepared = statements_.find(sql);
  if (prepared == statements_.end()) {
    sqlite3_stmt* statement = nullptr;
    if (sqlite3_prepare_v2(database_.get(), sql, -1, &statement, nullptr) != SQLITE_OK) {
      fail(database_.get());
    }
    prepared = statements_.try_emplace(sql, statement, sqlite3_finalize).first;
  }
  sqlite3_stmt* const statement = prepared->second.get();
  int position = 0;
  for (const auto& parameter : parameters) {
    const int code = std::visit(
        [&](auto value) { return sqlite::bind(statement, ++position, value); }, parameter);
    if (code != SQLITE_OK) fail(database_.get());
  }
  return Rows(statement);
}

bool Connection::run(const char* sql, Parameters parameters) {
  query(sql, parameters).next();
  return sqlite3_changes(database_.get()) > 0;
}

Transaction::Transaction(Connection& connection) : connection_(connection) {
  connection_.run("BEGIN");
}

Transaction::~Transaction() {
  sqlite3* const database = connection_.database_.get();
  const bool is_open = sqlite3_get_autocommit(database) == 0;
  if (is_open) sqlite3_exec(database, "ROLLBACK", nullptr, nullptr, nullptr);
}

}  // namespace stoker::cache_server::sqlite
