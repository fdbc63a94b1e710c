#pragma once

#include <span>
#include <string>
#include <vector>

namespace stoker::cli {

// The seconds that each call of one shape took, from queueing it until the device had finished.
struct ShapeTimings {
  std::string shape;
  std::vector<double> ours;
  std::vector<double> eager;
  bool replayed = false;  // from a CUDA graph
};

struct TimedDevice {
  std::string name;
  bool simulated = false;
};

std::string to_text(std::span<const ShapeTimings> timings, const TimedDevice& device);
std::string to_json(std::span<const ShapeTimings> timings, const TimedDevice& device);

}  // namespace stoker::cli
