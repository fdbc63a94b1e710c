#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

namespace stoker::client {

// Where a tensor's elements lie. Strides are never negative.
struct Layout {
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
  int64_t offset = 0;

  bool operator==(const Layout&) const = default;
};

// `view` is a window on a contiguous copy of `base`. Returns the same window on `base` itself, if
// strides can express it.
std::optional<Layout> view_of_original(const Layout& view, const Layout& base);

// False only if no element has the same place in both. Slices that interleave, such as `x[:, 0]`
// and `x[:, 1]`, are told apart.
bool may_overlap(const Layout& a, const Layout& b);
// False only if every element has a place of its own.
bool may_overlap_itself(const Layout& layout);

// Covers the elements with runs of adjacent ones, in as few as the strides allow.
void for_each_run(const Layout& layout,
                  const std::function<void(int64_t offset, int64_t length)>& visit);

}  // namespace stoker::client
