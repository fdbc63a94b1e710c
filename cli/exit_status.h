#pragma once

#include <cstdint>
#include <functional>

namespace stoker::cli {

enum ExitStatus : uint8_t { kDone = 0, kFailed = 1, kWrongUsage = 2, kRefusedByGuard = 3 };

// Runs a command, and turns what it throws into a message and a status.
ExitStatus report_errors(const std::function<ExitStatus()>& command);

}  // namespace stoker::cli
