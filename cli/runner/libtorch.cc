#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>
#include <torch/version.h>

#include "artifact/error.h"
#include "cli/runner/commands.h"

namespace stoker::cli {

void describe_libtorch() {
  void* const core = dlopen("libtorch_cpu.so", RTLD_NOW | RTLD_NOLOAD);
  const link_map* loaded = nullptr;
  ensure(core && dlinfo(core, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) == 0,
         "the runner has not loaded LibTorch");
  fmt::print("built for {}, and loads {}, {} CUDA\n", TORCH_VERSION, loaded->l_name,
             dlopen("libtorch_cuda.so", RTLD_NOW) ? "with" : "without");
}

}  // namespace stoker::cli
