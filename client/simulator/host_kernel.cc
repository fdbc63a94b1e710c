#include "client/simulator/host_kernel.h"

#include <cxxabi.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>

#include "artifact/file.h"
#include "client/simulator/elf_file.h"
#include "client/simulator/fault.h"
#include "client/simulator/object_cache.h"

namespace stoker::client::simulator {
namespace {

constexpr const char* kAnchor = "stoker_sim_shared_anchor";

// "partial", from the symbol of `float block_sum<128>(float)::partial`.
std::string variable_name(const std::string& symbol) {
  const std::unique_ptr<char, void (*)(void*)> demangled(
      symbol.starts_with("_Z") ? abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr)
                               : nullptr,
      std::free);
  const std::string name = demangled ? demangled.get() : symbol;
  return name.substr(name.rfind(':') + 1);
}

std::vector<HostKernel::SharedArray> shared_arrays_of(const ElfFile& file) {
  const std::vector<ElfFile::Symbol> symbols = file.symbols();
  const auto anchor = std::ranges::find(symbols, kAnchor, &ElfFile::Symbol::name);
  ensure(anchor != symbols.end(), "a kernel's host code has no symbol table");
  std::vector<HostKernel::SharedArray> arrays;
  for (const ElfFile::Symbol& symbol : symbols) {
    if (symbol.type != STT_TLS || symbol.size == 0 || symbol.name == kAnchor) continue;
    arrays.push_back({.name = variable_name(std::string(symbol.name)),
                      .offset = static_cast<ptrdiff_t>(symbol.value - anchor->value),
                      .size = symbol.size});
  }
  return arrays;
}

}  // namespace

HostKernel::HostKernel(std::string_view cuda_source)
    : declaration_(KernelDeclaration::find(cuda_source)) {
  const std::filesystem::path path = host_object(cuda_source);
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail(CUDA_ERROR_SHARED_OBJECT_INIT_FAILED, "cannot load the kernel's host code: {}", dlerror());
  }
  library_.reset(library, dlclose);
  kernel_ = static_cast<const StokerSimKernel*>(dlsym(library, "stoker_sim_kernel"));

  const std::string bytes = artifact::read_file(path);
  const ElfFile file(bytes);
  shared_arrays_ = shared_arrays_of(file);
  if (const Elf64_Shdr* constants = file.find_section(".rodata")) {
    Dl_info info{};
    dladdr(kernel_, &info);
    constants_ = {static_cast<std::byte*>(info.dli_fbase) + constants->sh_addr, constants->sh_size};
  }
}

std::string HostKernel::describe_parameter(size_t index) const {
  if (index >= declaration_.parameters.size()) return fmt::format("parameter {}", index);
  return fmt::format("parameter {} ({})", index, declaration_.parameters[index]);
}

std::byte* HostKernel::shared_anchor() const {
  return static_cast<std::byte*>(dlsym(library_.get(), kAnchor));
}

}  // namespace stoker::client::simulator
