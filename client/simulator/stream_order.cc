#include "client/simulator/stream_order.h"

#include "client/simulator/fault.h"

namespace stoker::client::simulator {
namespace {

bool are_ordered(const StreamState& a, const StreamState& b) {
  using enum StreamState::Kind;
  // The legacy stream takes turns with every blocking stream of its context.
  return &a == &b || (a.device == b.device && (a.kind == kLegacy || b.kind == kLegacy) &&
                      a.kind != kNonBlocking && b.kind != kNonBlocking);
}

}  // namespace

void PendingWork::add(const std::shared_ptr<StreamState>& stream, AccessSet accesses,
                      std::string_view what) {
  if (accesses == 0) return;
  std::erase_if(uses_, [](const Use& use) { return use.ticket <= use.stream->finished; });
  for (const Use& use : uses_) {
    if (conflicts(use.accesses, accesses) == 0 || are_ordered(*use.stream, *stream)) continue;
    fail(CUDA_ERROR_ILLEGAL_STATE,
         "wrong stream: the {} of {} on {} is not ordered after its {} on {}. Use one stream, or "
         "synchronise between them.",
         noun(accesses), what, stream->name, noun(use.accesses), use.stream->name);
  }
  std::erase_if(uses_,
                [&](const Use& use) { return use.stream == stream && use.accesses == accesses; });
  uses_.push_back({.stream = stream, .ticket = ++stream->queued, .accesses = accesses});
}

}  // namespace stoker::client::simulator
