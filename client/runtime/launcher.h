#pragma once

#include <span>
#include <variant>
#include <vector>

#include "artifact/program.h"
#include "client/driver/kernel.h"
#include "client/runtime/kernel_set.h"
#include "client/runtime/sizes.h"

namespace stoker::client {

// A `KernelChoice` with its kernel and its expressions resolved, so that a launch only gathers
// values.
class Launcher {
 public:
  Launcher(const artifact::KernelChoice& choice, const KernelSet& kernels, SizeTable& table);

  bool applies(Sizes& sizes) const { return sizes[guard_] != 0; }
  std::span<const artifact::PointerArgument> pointers() const { return pointers_; }

  // `addresses` is indexed by buffer. Needs a `ContextScope`.
  void launch(Sizes& sizes, std::span<void*> addresses, unsigned* error_word,
              StreamHandle stream) const;

 private:
  struct Address {
    artifact::BufferId buffer;
  };
  struct Integer {
    SizeId value;
    bool narrow;
  };
  using Parameter = std::variant<Address, Integer, artifact::ErrorWordArgument>;

  const Kernel* kernel_;
  SizeId guard_;
  SizeId blocks_;
  unsigned threads_;
  std::vector<Parameter> parameters_;
  std::vector<artifact::PointerArgument> pointers_;
};

}  // namespace stoker::client
