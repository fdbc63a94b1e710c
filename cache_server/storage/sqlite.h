#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <map>
#include <memory>
#include <string_view>
#include <variant>

struct sqlite3;
struct sqlite3_stmt;

// As much of SQLite as the index needs. Failures throw as `Index` says.
namespace stoker::cache_server::sqlite {

// Strings are bound as blobs.
using Parameters = std::initializer_list<std::variant<int64_t, std::string_view>>;

class Rows {
 public:
  explicit Rows(sqlite3_stmt* statement);

  bool next();
  int64_t integer(int column) const;
  std::string_view bytes(int column) const;

 private:
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;  // Resets it.
};

// For one thread at a time.
class Connection {
 public:
  explicit Connection(const std::filesystem::path& file);

  void run_script(const char* sql);
  // `sql` is a literal, and is prepared once. The parameters must outlive the rows.
  Rows query(const char* sql, Parameters parameters = {});
  // Returns whether it changed a row.
  bool run(const char* sql, Parameters parameters = {});

 private:
  friend class Transaction;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_;
  std::map<const char*, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>> statements_;
};

// Rolls back unless it is committed.
class Transaction {
 public:
  explicit Transaction(Connection& connection);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  void commit() { connection_.run("COMMIT"); }

 private:
  Connection& connection_;
};

}  // namespace stoker::cache_server::sqlite
