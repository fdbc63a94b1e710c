#include "client/runtime/launcher.h"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <cstdint>
#include <utility>

#include "artifact/error.h"

namespace stoker::client {
namespace {

// CUDA allows 4 KB of parameters, and the smallest of ours takes 4 bytes.
constexpr size_t kMaxParameters = 1024;

}  // namespace

Launcher::Launcher(const artifact::KernelChoice& choice, const KernelSet& kernels, SizeTable& table)
    : kernel_(&kernels[choice.kernel]),
      guard_(table.add(choice.guard)),
      blocks_(table.add(choice.blocks)),
      threads_(choice.threads) {
  if (choice.arguments.size() > kMaxParameters) {
    throw Error(fmt::format("kernel {} has more parameters than CUDA allows", kernel_->name()));
  }
  for (const artifact::KernelArgument& argument : choice.arguments) {
    if (const auto* pointer = std::get_if<artifact::PointerArgument>(&argument)) {
      parameters_.emplace_back(Address{pointer->buffer});
      pointers_.push_back(*pointer);
    } else if (const auto* integer = std::get_if<artifact::IntegerArgument>(&argument)) {
      parameters_.emplace_back(Integer{table.add(integer->value), integer->size == 4});
    } else {
      parameters_.emplace_back(artifact::ErrorWordArgument{});
    }
  }
}

void Launcher::launch(Sizes& sizes, std::span<void*> addresses, unsigned* error_word,
                      StreamHandle stream) const {
  const int64_t blocks = sizes[blocks_];
  if (blocks == 0) return;
  if (blocks < 0 || !std::in_range<int32_t>(blocks)) {
    throw Error(fmt::format("it needs {} blocks, which no CUDA grid holds", blocks));
  }

  static_assert(std::endian::native == std::endian::little, "an int64_t starts with its int32_t");
  std::array<int64_t, kMaxParameters> integers;
  std::array<void*, kMaxParameters> values;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (const auto* address = std::get_if<Address>(&parameters_[i])) {
      values[i] = static_cast<void*>(&addresses[address->buffer]);
    } else if (const auto* integer = std::get_if<Integer>(&parameters_[i])) {
      integers[i] = sizes[integer->value];
      ensure(!integer->narrow || std::in_range<int32_t>(integers[i]) ||
                 std::in_range<uint32_t>(integers[i]),
             "a kernel's guard admits a value that its 32-bit parameter cannot hold");
      values[i] = &integers[i];
    } else {
      values[i] = static_cast<void*>(&error_word);
    }
  }
  kernel_->launch({.x = static_cast<unsigned>(blocks)}, {.x = threads_}, stream, values.data());
}

}  // namespace stoker::client
