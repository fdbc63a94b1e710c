#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "artifact/digest.h"

namespace stoker::cache_server {

// All that a server caches is an item, named "NAMESPACE/KIND/DIGEST". Items do not refer to each
// other here, and each is evicted by its own last use: an entry that lacks a blob is a miss.
namespace kind {
inline constexpr std::string_view kEntry = "entry";
inline constexpr std::string_view kBlob = "blob";
inline constexpr std::string_view kPurged = "purged";  // Marks a key that an admin has purged.
inline constexpr std::string_view kAction = "ac";      // Bazel's
inline constexpr std::string_view kFile = "cas";       // Bazel's
}  // namespace kind

std::string item_name(std::string_view space, std::string_view kind,
                      const artifact::Digest& digest);
std::string_view namespace_of(std::string_view item);
std::string_view kind_of(std::string_view item);

struct Item {
  // Random, and new with each write. It is part of an object's name, so removing an evicted object
  // can never hit the one that another server has just uploaded in its place.
  std::string version;
  uint64_t size = 0;
  uint64_t compile_ms = 0;
  bool is_object = false;  // Otherwise the bytes are in the index, as `data`.
  std::string data;

  // What it counts for against the size limit.
  uint64_t space() const;
};

using Items = std::map<std::string, Item>;

// "NAMESPACE/KIND/D/DIGEST.VERSION", where D is the digest's first digit.
std::string object_name(std::string_view item, std::string_view version);

struct ObjectOwner {
  std::string item;
  std::string version;
};
// Nothing for a name that `object_name` did not make.
std::optional<ObjectOwner> owner_of(std::string_view object);

// Microseconds since 1970.
using Moment = int64_t;
inline Moment now() {
  using std::chrono::microseconds;
  return duration_cast<microseconds>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace stoker::cache_server
