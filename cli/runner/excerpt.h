#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "artifact/bundle.h"
#include "artifact/guards.h"

// Programs that are made from others, to look inside a run or to repeat a part of it.
namespace stoker::cli {

// A tensor of a program, as it is just before a step.
struct Tap {
  size_t step = 0;
  artifact::TensorRef tensor;
};

// The same steps, which return a contiguous copy of each tap and nothing else.
artifact::Program with_taps(const artifact::Program& program, std::span<const Tap> taps);

// Some steps of a program, what they take from the rest, and the one tensor that is wanted of them.
struct Excerpt {
  std::vector<size_t> steps;
  std::vector<Tap> inputs;
  artifact::TensorRef result;
};

// Where the graph has just given a buffer its value.
Tap tap_in_graph(const artifact::Program& graph, artifact::BufferId buffer);

// A launch, and the earlier steps that bring it work of ours which no witness vouches for.
Excerpt excerpt_of_plan(const artifact::Program& plan, size_t launch,
                        const artifact::Witness& witness);
// The operators that were fused into those launches.
Excerpt excerpt_of_graph(const artifact::Variant& variant, const Excerpt& of_plan,
                         const artifact::Witness& witness);

// A bundle for these sizes alone, with no weights. It takes the inputs of the graph's excerpt, then
// those of the plan's, and each of its two programs ignores the other's.
artifact::Bundle bundle_of(const artifact::Bundle& whole, const artifact::Selection& selection,
                           const Excerpt& of_graph, const Excerpt& of_plan);

// Nothing caches such a bundle, so it has no graph hash.
inline bool is_excerpt(const artifact::Bundle& bundle) {
  return bundle.variants.front().graph_hash == artifact::Digest();
}

// The one that runs at these sizes, or the general one if that depends on data.
const artifact::KernelChoice& choice_of(const artifact::Launch& launch,
                                        const artifact::Selection& selection);

}  // namespace stoker::cli
