#include "cli/runner/timings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <string_view>

namespace stoker::cli {
namespace {

constexpr std::string_view kSimulatorNote =
    "These are not GPU timings: the simulator ran the kernels on the CPU, and checked every "
    "access.";

double milliseconds_at(double quantile, std::vector<double> seconds) {
  std::ranges::sort(seconds);
  return 1000 * seconds[std::lround(quantile * static_cast<double>(seconds.size() - 1))];
}

double speedup_of(const ShapeTimings& timings) {
  return milliseconds_at(0.5, timings.eager) / milliseconds_at(0.5, timings.ours);
}

}  // namespace

std::string to_text(std::span<const ShapeTimings> timings, const TimedDevice& device) {
  size_t width = std::string_view("shape").size();
  for (const ShapeTimings& row : timings) width = std::max(width, row.shape.size());
  std::string text = fmt::format("Milliseconds per call on {}\n\n", device.name);
  text += fmt::format("{:<{}}  {:>10}  {:>10}  {:>10}  {:>8}  {:>6}\n", "shape", width, "median",
                      "90th", "eager", "speed-up", "calls");
  for (const ShapeTimings& row : timings) {
    text += fmt::format("{:<{}}  {:>10.3f}  {:>10.3f}  {:>10.3f}  {:>7.2f}x  {:>6}{}\n", row.shape,
                        width, milliseconds_at(0.5, row.ours), milliseconds_at(0.9, row.ours),
                        milliseconds_at(0.5, row.eager), speedup_of(row), row.ours.size(),
                        row.replayed ? "  replayed" : "");
  }
  return device.simulated ? fmt::format("{}\n{}\n", text, kSimulatorNote) : text;
}

std::string to_json(std::span<const ShapeTimings> timings, const TimedDevice& device) {
  using Json = nlohmann::ordered_json;
  Json cases = Json::array();
  for (const ShapeTimings& row : timings) {
    cases.push_back({{"shape", row.shape},
                     {"calls", row.ours.size()},
                     {"replayed", row.replayed},
                     {"median_ms", milliseconds_at(0.5, row.ours)},
                     {"p90_ms", milliseconds_at(0.9, row.ours)},
                     {"eager_median_ms", milliseconds_at(0.5, row.eager)},
                     {"speedup", speedup_of(row)}});
  }
  const Json json = {{"device", device.name},
                     {"simulated", device.simulated},
                     {"note", device.simulated ? kSimulatorNote : ""},
                     {"cases", cases}};
  return json.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

}  // namespace stoker::cli
