#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "artifact/bundle.h"
#include "cli/named_sizes.h"

// A plan counts bytes in terms of its dynamic sizes, so a report has to pick some.
namespace stoker::cli {

// Reads `--shape`, which may be empty. Throws `UsageError` for a size that no variant has.
NamedSizes parse_shape(std::string_view text, const artifact::Bundle& bundle);

// By symbol: the size asked for, or else 1,024, or the nearest that its range has.
std::vector<int64_t> example_sizes(const artifact::Signature& signature, const NamedSizes& asked);

// "at batch=8, seq=128, ", to start a clause with; empty if there are no sizes.
std::string at_sizes(const artifact::Signature& signature, std::span<const int64_t> sizes);

// What some launches load and store, and the same if they met each element once.
struct Traffic {
  int64_t bytes_moved = 0;
  int64_t least_bytes = 0;
};

// Empty if a count has no value at these sizes, as when it overflows.
std::optional<Traffic> traffic_of(std::span<const artifact::Launch* const> launches,
                                  std::span<const int64_t> sizes);

}  // namespace stoker::cli
