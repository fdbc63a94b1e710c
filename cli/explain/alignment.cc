#include "cli/explain/alignment.h"

#include <algorithm>
#include <array>
#include <map>
#include <string>

namespace stoker::cli {
namespace {

// Myers' search keeps a row for each edit. Past this many, the graphs have little in common.
constexpr int kMaxEdits = 4096;

// A longest common subsequence, or nothing past `kMaxEdits`.
Pairs search(std::span<const int> a, std::span<const int> b) {
  // After d edits, reach[d][i] is the furthest x on the diagonal x - y = 2 * i - d.
  std::vector<std::vector<int>> reach;
  const auto inserts = [&](int d, int i) {
    return i == 0 || (i < d && reach[d - 1][i - 1] < reach[d - 1][i]);
  };
  const auto start = [&](int d, int i) {
    if (d == 0) return 0;
    return inserts(d, i) ? reach[d - 1][i] : reach[d - 1][i - 1] + 1;
  };
  const auto trace_back = [&](int d, int i) {
    Pairs pairs;
    for (; d >= 0; --d) {
      for (int x = reach[d][i] - 1; x >= start(d, i); --x) pairs.emplace_back(x, x - 2 * i + d);
      if (!inserts(d, i)) --i;
    }
    std::ranges::reverse(pairs);
    return pairs;
  };
  for (int d = 0; d <= kMaxEdits; ++d) {
    reach.emplace_back(d + 1);
    for (int i = 0; i <= d; ++i) {
      int x = start(d, i);
      int y = x - 2 * i + d;
      for (; x < std::ssize(a) && y < std::ssize(b) && a[x] == b[y]; ++y) ++x;
      reach[d][i] = x;
      if (x >= std::ssize(a) && y >= std::ssize(b)) return trace_back(d, i);
    }
  }
  return {};
}

// Matching both ends first keeps an added layer in one piece, though its neighbours look the same.
Pairs common_subsequence(std::span<const int> a, std::span<const int> b) {
  const size_t shorter = std::min(a.size(), b.size());
  size_t head = 0;
  while (head < shorter && a[head] == b[head]) ++head;
  size_t tail = 0;
  while (head + tail < shorter && a.rbegin()[tail] == b.rbegin()[tail]) ++tail;

  Pairs pairs;
  for (size_t i = 0; i < head; ++i) pairs.emplace_back(i, i);
  for (const auto& [x, y] :
       search(a.subspan(head, a.size() - head - tail), b.subspan(head, b.size() - head - tail))) {
    pairs.emplace_back(head + x, head + y);
  }
  for (; tail > 0; --tail) pairs.emplace_back(a.size() - tail, b.size() - tail);
  return pairs;
}

// Nodes match by operator, arguments and what they read; failing that, by the first two; then by
// operator alone. Equal numbers stand for equal descriptions.
constexpr size_t kLevels = 3;
using Labels = std::array<std::vector<int>, kLevels>;

Labels labels_of(std::span<const GraphNode> nodes, std::map<std::string, int>& numbers) {
  Labels labels;
  for (const GraphNode& node : nodes) {
    std::string text = node.op;
    const auto number = [&] {
      return numbers.emplace(text, static_cast<int>(numbers.size())).first->second;
    };
    labels[2].push_back(number());
    for (const std::string& argument : node.arguments) text += " " + argument;
    labels[1].push_back(number());
    for (const Source& source : node.operands) {
      text += " " + std::to_string(static_cast<int>(source.kind));
      if (source.kind == Source::Kind::kInput) text += " " + std::to_string(source.index);
      if (source.kind == Source::Kind::kNode) text += nodes[source.index].op;
    }
    labels[0].push_back(number());
  }
  return labels;
}

struct Aligner {
  // Appends the pairs between [x, x_end) and [y, y_end).
  void align(size_t level, size_t x, size_t x_end, size_t y, size_t y_end) {
    if (x == x_end || y == y_end) return;
    if (level == kLevels) {
      // As many on each side: each was replaced by the other.
      while (x < x_end && x_end - x == y_end - y) pairs.emplace_back(x++, y++);
      return;
    }
    const size_t x_start = x;
    const size_t y_start = y;
    for (const auto& [i, j] : common_subsequence(std::span(before[level]).subspan(x, x_end - x),
                                                 std::span(after[level]).subspan(y, y_end - y))) {
      align(level + 1, x, x_start + i, y, y_start + j);
      pairs.emplace_back(x_start + i, y_start + j);
      x = x_start + i + 1;
      y = y_start + j + 1;
    }
    align(level + 1, x, x_end, y, y_end);
  }

  Labels before;
  Labels after;
  Pairs pairs;
};

}  // namespace

Pairs align(std::span<const GraphNode> before, std::span<const GraphNode> after) {
  std::map<std::string, int> numbers;
  Aligner aligner{.before = labels_of(before, numbers), .after = labels_of(after, numbers)};
  aligner.align(0, 0, before.size(), 0, after.size());
  return std::move(aligner.pairs);
}

}  // namespace stoker::cli
