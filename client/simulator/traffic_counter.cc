#include "client/simulator/traffic_counter.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>
#include <tuple>

#include "client/simulator/block_scheduler.h"
#include "client/simulator/fault.h"

namespace stoker::client::simulator {
namespace {

constexpr size_t kSectorSize = 32;
constexpr size_t kWidestAccess = 16;

constexpr size_t sectors_up_to(uintptr_t end) { return (end + kSectorSize - 1) / kSectorSize; }

}  // namespace

void TrafficCounter::record(const void* instruction, const Region& region, const void* address,
                            size_t size, Access access, const Moment& now) {
  if (region.shared || access == kAtomic) return;
  if (now.phase != phase_) finish_phase();
  phase_ = now.phase;

  const Region::Name& name = region.name_at(address);
  Parameter& parameter = parameters_[name.text];
  parameter.address = region.home.begin + name.offset;
  for (size_t part = 0; part < size; part += kWidestAccess) {
    Instruction& known =
        instructions_.try_emplace({instruction, part}, instructions_.size()).first->second;
    if (known.rounds.size() <= now.thread) known.rounds.resize(now.thread + 1);
    lanes_.push_back({.request = {.instruction = known.number,
                                  .warp = now.thread / BlockScheduler::kWarpSize,
                                  .round = known.rounds[now.thread]++},
                      .begin = uintptr_t(address) + part,
                      .end = uintptr_t(address) + std::min(part + kWidestAccess, size),
                      .totals = access == kRead ? &parameter.read : &parameter.written});
  }
}

void TrafficCounter::finish_phase() {
  std::ranges::sort(lanes_, {}, [](const Lane& l) { return std::tie(l.request, l.begin); });
  for (auto first = lanes_.begin(); first != lanes_.end();) {
    // Lanes that chose another parameter are charged to that.
    const auto last = std::find_if(first, lanes_.end(), [&](const Lane& lane) {
      return lane.request != first->request || lane.totals != first->totals;
    });
    count({first, last});
    first = last;
  }
  lanes_.clear();
  instructions_.clear();
}

void TrafficCounter::count(std::span<const Lane> request) {
  Totals& totals = *request.front().totals;
  size_t bytes = 0;
  uintptr_t counted = 0;  // The lanes are in order of address, and all before this is counted.
  for (const Lane& lane : request) {
    if (lane.end <= counted) continue;
    bytes += lane.end - std::max(lane.begin, counted);
    totals.sectors +=
        sectors_up_to(lane.end) - std::max(lane.begin / kSectorSize, sectors_up_to(counted));
    counted = lane.end;
  }
  ++totals.requests;
  totals.bytes += bytes;
  totals.least_sectors += sectors_up_to(bytes);
}

void TrafficCounter::append_to(const std::string& path, const std::string& kernel) {
  finish_phase();
  const auto json = [](const Totals& totals) {
    return fmt::format(R"({{"requests": {}, "bytes": {}, "sectors": {}, "least_sectors": {}}})",
                       totals.requests, totals.bytes, totals.sectors, totals.least_sectors);
  };
  std::vector<std::string> entries;
  entries.reserve(parameters_.size());
  for (const auto& [name, parameter] : parameters_) {
    entries.push_back(fmt::format(R"({{"name": "{}", "address": {}, "read": {}, "written": {}}})",
                                  name, uintptr_t(parameter.address), json(parameter.read),
                                  json(parameter.written)));
  }
  std::ofstream file(path, std::ios::app);
  file << fmt::format(R"({{"kernel": "{}", "parameters": [{}]}})"
                      "\n",
                      kernel, fmt::join(entries, ", "));
  if (!file.flush()) {
    fail(CUDA_ERROR_OPERATING_SYSTEM, "cannot write {}, which STOKER_SIM_TRAFFIC names", path);
  }
}

}  // namespace stoker::client::simulator
