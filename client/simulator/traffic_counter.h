#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "client/simulator/access.h"
#include "client/simulator/launch_memory.h"
#include "client/simulator/race_detector.h"

namespace stoker::client::simulator {

// Counts what one launch asks of global memory, in the units that a GPU serves. A *request* is one
// load or store of the source, the same time round since the last barrier, across a warp. It costs
// each 32-byte *sector* that it touches. Caches are not modelled, and atomics are left out.
class TrafficCounter {
 public:
  void record(const void* instruction, const Region& region, const void* address, size_t size,
              Access access, const Moment& now);

  // Adds one line of JSON, which docs/gpu-kit.md describes.
  void append_to(const std::string& path, const std::string& kernel);

 private:
  struct Totals {
    size_t requests = 0;
    size_t bytes = 0;  // Those that several lanes of a request share count once.
    size_t sectors = 0;
    size_t least_sectors = 0;  // If each request's bytes were contiguous and aligned.
  };

  struct Parameter {
    const std::byte* address = nullptr;  // As the caller passed it.
    Totals read;
    Totals written;
  };

  struct Request {
    size_t instruction;  // Numbered as they are met.
    unsigned warp;
    unsigned round;

    auto operator<=>(const Request&) const = default;
  };

  // One thread's part of a request.
  struct Lane {
    Request request;
    uintptr_t begin;
    uintptr_t end;
    Totals* totals;
  };

  struct Instruction {
    size_t number = 0;
    std::vector<unsigned> rounds;  // By thread.
  };

  // Threads run one after another, so a request is complete only when the phase is.
  void finish_phase();
  static void count(std::span<const Lane> request);

  uint64_t phase_ = 0;
  // By address in the host code, and by the 128-bit part of a wider access.
  std::map<std::pair<const void*, size_t>, Instruction> instructions_;
  std::vector<Lane> lanes_;
  std::map<std::string, Parameter> parameters_;
};

}  // namespace stoker::client::simulator
