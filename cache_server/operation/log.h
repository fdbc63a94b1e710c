#pragma once

#include <cstdint>
#include <cstdio>
#include <initializer_list>
#include <memory>
#include <string_view>
#include <utility>
#include <variant>

namespace stoker::cache_server {

enum class Level : uint8_t { kInfo, kWarning, kError };

// One JSON object a line. A thread of its own writes them, so that a caller never blocks: if the
// file cannot keep up, the oldest lines are dropped. Thread-safe.
class Log {
 public:
  using Field = std::pair<std::string_view, std::variant<std::string_view, uint64_t>>;

  explicit Log(FILE* file);
  // Writes what is left.
  ~Log();

  void write(Level level, std::string_view event, std::initializer_list<Field> fields = {});

 private:
  struct Writer;
  std::unique_ptr<Writer> writer_;
};

}  // namespace stoker::cache_server
