#include "client/runtime/step_effects.h"

#include <algorithm>
#include <set>
#include <string_view>

namespace stoker::client {
namespace {

using artifact::Argument;
using artifact::BufferId;
using artifact::Call;

// A failed capture can leave PyTorch's allocator and generator unusable, so fallbacks are not tried
// but listed.
// clang-format off
const std::set<std::string_view> kQueuedFallbacks = {
    "_adaptive_avg_pool2d", "_assert_tensor_metadata", "_upsample_bicubic2d_aa",
    "_upsample_bilinear2d_aa", "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d",
    "adaptive_max_pool1d", "adaptive_max_pool2d", "adaptive_max_pool3d", "avg_pool3d", "col2im",
    "cummax", "cummin", "cumprod", "cumsum", "grid_sampler", "grid_sampler_2d", "im2col",
    "logcumsumexp", "max_pool2d_with_indices", "max_pool3d", "topk", "upsample_bicubic2d",
    "upsample_trilinear3d",
};
// clang-format on

bool is_queued_fallback(std::string_view op) {
  constexpr std::string_view kPrefix = "aten.";
  if (!op.starts_with(kPrefix)) return false;
  op.remove_prefix(kPrefix.size());
  return kQueuedFallbacks.contains(op.substr(0, op.find('.')));
}

bool reads_on_host(const Argument& argument) {
  const auto* list = argument.as<Argument::List>();
  return list ? std::ranges::any_of(*list, reads_on_host)
              : argument.as<artifact::FloatRef>() != nullptr;
}

void for_each_result(const std::vector<artifact::Result>& results,
                     const std::function<void(BufferId)>& visit) {
  for (const artifact::Result& result : results) {
    if (const auto* made = std::get_if<artifact::BufferResult>(&result)) visit(made->buffer);
  }
}

}  // namespace

void for_each_written(const artifact::Step& step, const std::function<void(BufferId)>& visit) {
  if (const auto* call = std::get_if<Call>(&step)) {
    for (const auto& [name, argument, written] : call->arguments) {
      if (written) for_each_buffer(argument, visit);
    }
    for_each_result(call->results, visit);
  } else if (const auto* branch = std::get_if<artifact::Branch>(&step)) {
    for_each_result(branch->results, visit);
  } else if (const auto* launch = std::get_if<artifact::Launch>(&step)) {
    for (const artifact::KernelChoice& choice : launch->choices) {
      for (const artifact::KernelArgument& argument : choice.arguments) {
        const auto* pointer = std::get_if<artifact::PointerArgument>(&argument);
        if (pointer && pointer->access != artifact::PointerArgument::Access::kRead) {
          visit(pointer->buffer);
        }
      }
    }
  }
}

bool only_queues_work(const artifact::Step& step) {
  const auto* call = std::get_if<Call>(&step);
  if (!call) return !std::holds_alternative<artifact::Branch>(step);
  return (call->kind != Call::Kind::kFallback || is_queued_fallback(call->op)) &&
         std::ranges::none_of(call->arguments, reads_on_host, &artifact::NamedArgument::value);
}

std::vector<std::optional<Lifetime>> lifetimes_in(const artifact::Program& program) {
  std::vector<std::optional<Lifetime>> lifetimes(program.buffers.size());
  size_t now = 0;
  const std::function<void(BufferId)> note = [&](BufferId buffer) {
    std::optional<Lifetime>& lifetime = lifetimes[buffer];
    lifetime = {lifetime ? lifetime->first : now, now};
  };
  for (; now < program.steps.size(); ++now) for_each_buffer(program.steps[now], note);
  for (const Argument& output : program.outputs) for_each_buffer(output, note);
  return lifetimes;
}

}  // namespace stoker::client
