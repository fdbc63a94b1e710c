#include "client/simulator/stream_order.h"

#include <algorithm>
#include <utility>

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

void StreamState::synchronize() {
  finished = queued;
  for (const auto& [stream, count] : std::exchange(awaited, {})) {
    if (const auto other = stream.lock()) other->finished = std::max(other->finished, count);
  }
}

void StreamState::wait_for(const Progress& progress) {
  for (const auto& [stream, count] : progress) awaited[stream] = std::max(awaited[stream], count);
}

void StreamState::refuse_capture(std::string_view reason) {
  if (!capture) return;
  capture->invalidated = true;
  fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "{} is being captured, and {}", name, reason);
}

Progress progress_of(const std::shared_ptr<StreamState>& stream) {
  Progress progress = stream->awaited;
  progress[stream] = stream->queued;
  return progress;
}

void PendingWork::add(const std::shared_ptr<StreamState>& stream, AccessSet accesses,
                      std::string_view what) {
  if (accesses == 0) return;
  std::erase_if(*uses_, [](const Use& use) { return use.ticket <= use.stream->finished; });
  for (const Use& use : *uses_) {
    if (conflicts(use.accesses, accesses) == 0 || are_ordered(*use.stream, *stream)) continue;
    const auto awaited = stream->awaited.find(use.stream);
    if (awaited != stream->awaited.end() && awaited->second >= use.ticket) continue;
    fail(CUDA_ERROR_ILLEGAL_STATE,
         "wrong stream: the {} of {} on {} is not ordered after its {} on {}. Use one stream, or "
         "synchronise between them.",
         noun(accesses), what, stream->name, noun(use.accesses), use.stream->name);
  }
  std::erase_if(*uses_,
                [&](const Use& use) { return use.stream == stream && use.accesses == accesses; });
  uses_->push_back({.stream = stream, .ticket = ++stream->queued, .accesses = accesses});
}

}  // namespace stoker::client::simulator
