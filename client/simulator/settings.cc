#include "client/simulator/settings.h"

#include <sstream>

#include "client/simulator/fault.h"

namespace stoker::client::simulator {

std::optional<artifact::Architecture> posed_architecture() {
  const auto text = environment_variable("STOKER_SIM_ARCH");
  if (!text) return std::nullopt;
  try {
    return artifact::Architecture{.number = artifact::parse_architecture(*text).number};
  } catch (const UsageError& error) {
    fail(CUDA_ERROR_INVALID_VALUE, "STOKER_SIM_ARCH: {}", error.what());
  }
}

int posed_driver_version() {
  const auto text = environment_variable("STOKER_SIM_DRIVER");
  if (!text) return CUDA_VERSION;
  std::istringstream stream(*text);
  int major = 0;
  char dot = 0;
  int minor = 0;
  stream >> major >> dot >> minor;
  if (stream.fail() || !stream.eof() || dot != '.' || major < 1 || major > 99 || minor < 0 ||
      minor > 9) {
    fail(CUDA_ERROR_INVALID_VALUE,
         "STOKER_SIM_DRIVER is '{}'. Give the CUDA version that the driver supports, such as 12.8.",
         *text);
  }
  return 1000 * major + 10 * minor;
}

Order execution_order() {
  const std::string text = environment_variable("STOKER_SIM_ORDER").value_or("forward");
  if (text == "forward") return Order::kForward;
  if (text == "reverse") return Order::kReverse;
  fail(CUDA_ERROR_INVALID_VALUE, "STOKER_SIM_ORDER is '{}'. Use forward or reverse.", text);
}

std::optional<std::string> traffic_log() { return environment_variable("STOKER_SIM_TRAFFIC"); }

}  // namespace stoker::client::simulator
