#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "artifact/architecture.h"
#include "artifact/host/environment.h"

// The environment is read at each use, so that one test process can try several settings.
namespace stoker::client::simulator {

using artifact::environment_variable;

// $STOKER_SIM_ARCH.
std::optional<artifact::Architecture> posed_architecture();

// $STOKER_SIM_DRIVER, or the CUDA that we were built with, as 1000 * major + 10 * minor.
int posed_driver_version();

enum class Order : uint8_t { kForward, kReverse };

// $STOKER_SIM_ORDER: the order in which blocks, and the threads of each, run.
Order execution_order();

// $STOKER_SIM_TRAFFIC: the file to which each launch appends its memory traffic.
std::optional<std::string> traffic_log();

}  // namespace stoker::client::simulator
