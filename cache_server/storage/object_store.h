#pragma once

#include <chrono>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "artifact/store/store_file.h"
#include "cache_server/content.h"

namespace stoker::cache_server {

// Bytes in memory, or a file, which the store may take over.
using Payload = std::variant<std::string_view, artifact::StagedFile*>;

struct NewObject {
  std::string name;
  Payload payload;
};

struct ListedObject {
  std::string name;
  uint64_t size = 0;
  std::chrono::system_clock::time_point written;
};

// Where the bytes go that are too large for the index. Thread-safe, and throws as `Index` does.
class ObjectStore {
 public:
  virtual ~ObjectStore() = default;

  // They are durable on return. A throw may leave some of them, but none in part.
  virtual void put(std::span<const NewObject> objects) = 0;
  // Null unless the object is there, with this size.
  virtual SharedContent open(const std::string& name, uint64_t size) = 0;
  virtual void remove(const std::string& name) = 0;
  // Visits what is under `folder`, which is empty or ends in a slash, until `visit` returns false.
  virtual void list(const std::string& folder,
                    const std::function<bool(const ListedObject&)>& visit) = 0;

  // Throws unless the store can serve.
  virtual void check() = 0;
};

}  // namespace stoker::cache_server
