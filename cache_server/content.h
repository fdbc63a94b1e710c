#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace stoker::cache_server {

// Stored bytes that never change, and may be far larger than memory. Thread-safe.
class Content {
 public:
  virtual ~Content() = default;

  virtual uint64_t size() const = 0;
  // Exactly these bytes, or an `Error`. May block.
  virtual std::string read(uint64_t offset, uint64_t length) const = 0;

  // All the bytes, if they are in memory.
  virtual std::optional<std::string_view> in_memory() const { return std::nullopt; }
  // A descriptor of that memory, from which a socket can send without a copy, or -1.
  virtual int memory_file() const { return -1; }
};

using SharedContent = std::shared_ptr<const Content>;

}  // namespace stoker::cache_server
