#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "artifact/program.h"
#include "client/runtime/sizes.h"
#include "client/runtime/step_effects.h"

namespace stoker::client {

// Where a call's intermediate buffers lie in one block of memory.
struct ArenaLayout {
  struct Place {
    int64_t offset = 0;
    int64_t size = 0;  // 0 for a buffer that gets memory of its own
  };

  int64_t size = 0;
  std::vector<Place> places;  // by buffer
};

// Lets buffers that are never live together share memory. It leaves out parameters, setup results,
// outputs, what an operator allocates itself, what a custom operator is given and so might keep,
// and buffers whose sizes depend on data.
class ArenaPlanner {
 public:
  // cuBLAS chooses its kernels by alignments up to this.
  static constexpr int64_t kAlignment = 256;

  ArenaPlanner(const artifact::Program& plan, SizeTable& table);

  ArenaLayout plan(const Sizes& sizes) const;

 private:
  struct Tenant {
    artifact::BufferId buffer;
    SizeId bytes;
    Lifetime lifetime;
    std::vector<size_t> neighbours;  // the tenants that are live together with it
  };

  int64_t peak_of(std::span<const int64_t> bytes) const;
  ArenaLayout place(std::span<const size_t> order, std::span<const int64_t> bytes) const;

  size_t buffer_count_;
  std::vector<Tenant> tenants_;  // by their first steps
};

}  // namespace stoker::client
