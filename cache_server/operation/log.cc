#include "cache_server/operation/log.h"

#include <spdlog/async_logger.h>
#include <spdlog/details/thread_pool.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>
#include <string>

#include "artifact/digest.h"

namespace stoker::cache_server {
namespace {

constexpr size_t kQueuedLines = 4096;
constexpr size_t kMaxValueBytes = 1000;

// A value may be any bytes that a client sent, so all but printable ASCII is escaped.
void append_string(std::string& line, std::string_view text) {
  line += '"';
  for (const char c : text.substr(0, kMaxValueBytes)) {
    if (c == '"' || c == '\\') line += '\\';
    if (c >= ' ' && c <= '~') {
      line += c;
    } else {
      line += "\\u00" + artifact::to_hex({&c, 1});
    }
  }
  line += '"';
}

}  // namespace

struct Log::Writer {
  std::shared_ptr<spdlog::details::thread_pool> thread;
  std::shared_ptr<spdlog::async_logger> logger;
};

Log::Log(FILE* file) : writer_(std::make_unique<Writer>()) {
  using Sink = spdlog::sinks::stdout_sink_base<spdlog::details::console_nullmutex>;
  writer_->thread = std::make_shared<spdlog::details::thread_pool>(kQueuedLines, 1);
  writer_->logger =
      std::make_shared<spdlog::async_logger>("", std::make_shared<Sink>(file), writer_->thread,
                                             spdlog::async_overflow_policy::overrun_oldest);
  writer_->logger->set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v})",
                               spdlog::pattern_time_type::utc);
}

Log::~Log() = default;

void Log::write(Level level, std::string_view event, std::initializer_list<Field> fields) {
  std::string line = R"("event":)";
  append_string(line, event);
  for (const auto& [name, value] : fields) {
    line.append(",\"").append(name).append("\":");
    if (const auto* const text = std::get_if<std::string_view>(&value)) {
      append_string(line, *text);
    } else {
      line += std::to_string(std::get<uint64_t>(value));
    }
  }
  constexpr std::array kLevels{spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  writer_->logger->log(kLevels.at(static_cast<size_t>(level)), spdlog::string_view_t(line));
}

}  // namespace stoker::cache_server
