#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cache_server/storage/item.h"

namespace stoker::cache_server {

using Names = std::vector<std::string>;
using Counters = std::map<std::string, int64_t>;

enum class Detail : uint8_t { kWithoutData, kWithData };

struct Change {
  std::string name;
  std::string expected_version;  // Empty if the item must be absent.
  std::optional<Item> item;      // Without one, the change only marks the item used.
  Moment moment = 0;
};

struct LastUse {
  std::string name;
  Moment moment = 0;
};

struct LeaseRequest {
  std::string holder;
  size_t count = 0;  // The most that it should hold afterwards.
  std::chrono::milliseconds duration{0};
};

// An empty value is an absent record.
struct RecordChange {
  std::string name;
  std::string expected;
  std::string value;
};

// What the servers of one cache agree on. Each method is atomic and thread-safe, and may block.
// They throw `artifact::DiskFullError` for want of space, and `Error` for any other failure.
class Index {
 public:
  virtual ~Index() = default;

  virtual Items find(const Names& names, Detail detail) = 0;
  // Makes all the changes, or none if any version is not the expected one.
  virtual bool apply(std::span<const Change> changes) = 0;

  // Only moves a last use forward, and ignores absent items.
  virtual void touch(std::span<const LastUse> uses) = 0;
  // Oldest first.
  virtual std::vector<LastUse> least_recently_used(size_t count) = 0;
  // Removes, and returns, those that have not been used since the given moments.
  virtual Names remove_unused(std::span<const LastUse> uses) = 0;

  // Goes through `names` in order, and grants or renews those that no other holder has. Any more
  // that the holder has among them are given up.
  virtual Names lease(const Names& names, const LeaseRequest& request) = 0;
  virtual void end_leases(const Names& names) = 0;

  // Small named values that are never evicted. An empty value is an absent one.
  virtual std::map<std::string, std::string> records(const std::string& table) = 0;
  virtual std::string record(const std::string& table, const std::string& name) = 0;
  // With `expected`, does nothing and returns false unless that is the present value.
  virtual bool set_record(const std::string& table, const std::string& name,
                          const std::string& value, const std::optional<std::string>& expected) = 0;
  // The same for many, in one round trip or one sync. The values are in the order of the names.
  virtual std::vector<std::string> find_records(const std::string& table, const Names& names) = 0;
  // Makes each change whose record has the expected value, and returns the names of the others.
  virtual Names exchange_records(const std::string& table,
                                 std::span<const RecordChange> changes) = 0;

  // The index itself keeps "NAMESPACE/KIND/count" and "NAMESPACE/KIND/bytes".
  virtual Counters counters() = 0;
  virtual void add_to_counters(const Counters& amounts) = 0;

  // Throws unless the index can serve. The result changes whenever it may have lost writes.
  virtual std::string check() = 0;
};

}  // namespace stoker::cache_server
