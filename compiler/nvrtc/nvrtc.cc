#include "compiler/nvrtc/nvrtc.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nvrtc.h>

#include <algorithm>
#include <optional>

#include "artifact/error.h"
#include "artifact/host/places.h"
#include "compiler/nvrtc/build_id.h"

namespace stoker::compiler {
namespace {

namespace fs = std::filesystem;

constexpr int kCudaMajor = 13;
constexpr int kMaxMinor = 20;
constexpr const char* kLibraryName = "libnvrtc.so.13";

std::vector<std::string> options_for(artifact::Architecture architecture) {
  return {
      "--gpu-architecture=" + architecture.name(),
      "--std=c++17",
      // Contracting a * b - m into one rounding can overflow a softmax on the GPU alone.
      "--fmad=false",
      "--minimal",
      // Its own cache would open the driver.
      "--no-cache",
  };
}

std::optional<fs::path> find_in(const std::vector<fs::path>& folders) {
  for (const fs::path& folder : folders) {
    std::error_code ignored;
    if (fs::exists(folder / kLibraryName, ignored)) return folder / kLibraryName;
  }
  return std::nullopt;
}

std::optional<fs::path> search_for_library() {
  // Where pip puts it, as a dependency of PyTorch's.
  const fs::path from_pip = fs::path("nvidia/cu13/lib") / kLibraryName;
  if (auto found = artifact::find_in_packages(artifact::own_prefix(), from_pip)) return found;
  if (auto found = find_in(artifact::loader_folders())) return found;
  if (auto found = artifact::find_in_environment(from_pip)) return found;
  std::vector<fs::path> toolkits;
  if (const auto conda = artifact::path_variable("CONDA_PREFIX"))
    toolkits.push_back(*conda / "lib");
  if (const auto cuda = artifact::path_variable("CUDA_HOME")) toolkits.push_back(*cuda / "lib64");
  toolkits.emplace_back("/usr/local/cuda/lib64");
  if (auto found = find_in(toolkits)) return found;
  return artifact::find_with_python(from_pip);
}

fs::path find_library() {
  if (const auto chosen = artifact::path_variable("STOKER_NVRTC")) {
    if (fs::is_regular_file(*chosen)) return fs::canonical(*chosen);
    throw Error(fmt::format("STOKER_NVRTC is {}, but that is not a file. Set it to the path of {}.",
                            chosen->string(), kLibraryName));
  }
  if (const auto found = search_for_library()) return fs::canonical(*found);
  throw Nvrtc::NotInstalled(fmt::format(
      "cannot find {0}. Run `pip install 'nvidia-cuda-nvrtc=={1}.0.*'`, or install CUDA "
      "{1} and set CUDA_HOME, or set STOKER_NVRTC to the library's path.",
      kLibraryName, kCudaMajor));
}

void* open_library(const fs::path& path) {
  void* const handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle) throw Error(fmt::format("cannot load NVRTC: {}", dlerror()));
  return handle;
}

}  // namespace

struct Nvrtc::Api {
  template <class Function>
  Function* find(const char* name) const {
    void* const address = dlsym(handle, name);
    if (!address) throw Error(fmt::format("cannot load NVRTC: it has no {}", name));
    return reinterpret_cast<Function*>(address);
  }

  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS)
      throw Error(fmt::format("NVRTC failed: {}", GetErrorString(result)));
  }

  // Text comes with a terminating zero.
  std::string fetch(nvrtcProgram program, nvrtcResult (*get_size)(nvrtcProgram, size_t*),
                    nvrtcResult (*get)(nvrtcProgram, char*), bool is_text) const {
    size_t size = 0;
    check(get_size(program, &size));
    std::string bytes(size, '\0');
    check(get(program, bytes.data()));
    if (is_text && size > 0) bytes.pop_back();
    return bytes;
  }

  // The header lists architectures that the library rejects, so ask the library.
  void require_support(artifact::Architecture architecture) const {
    int count = 0;
    check(GetNumSupportedArchs(&count));
    std::vector<int> numbers(count);
    check(GetSupportedArchs(numbers.data()));
    const int first_with_suffix = architecture.suffix == 'a'   ? 90
                                  : architecture.suffix == 'f' ? 100
                                                               : 0;
    if (std::ranges::count(numbers, architecture.number) == 0 ||
        architecture.number < first_with_suffix) {
      throw UsageError(fmt::format("NVRTC cannot build for {}. It knows sm_{}.",
                                   architecture.name(), fmt::join(numbers, ", sm_")));
    }
  }

  void* handle;
#define STOKER_NVRTC_FUNCTION(name) \
  decltype(&nvrtc##name) name = find<decltype(nvrtc##name)>("nvrtc" #name)
  STOKER_NVRTC_FUNCTION(GetErrorString);
  STOKER_NVRTC_FUNCTION(GetNumSupportedArchs);
  STOKER_NVRTC_FUNCTION(GetSupportedArchs);
  STOKER_NVRTC_FUNCTION(CreateProgram);
  STOKER_NVRTC_FUNCTION(DestroyProgram);
  STOKER_NVRTC_FUNCTION(CompileProgram);
  STOKER_NVRTC_FUNCTION(GetProgramLogSize);
  STOKER_NVRTC_FUNCTION(GetProgramLog);
  STOKER_NVRTC_FUNCTION(GetCUBINSize);
  STOKER_NVRTC_FUNCTION(GetCUBIN);
  STOKER_NVRTC_FUNCTION(GetPTXSize);
  STOKER_NVRTC_FUNCTION(GetPTX);
#undef STOKER_NVRTC_FUNCTION
};

Nvrtc::Nvrtc() : library_(find_library()) {
  // The builtins' name is the only place that tells the version without loading anything.
  for (int minor = kMaxMinor; minor >= 0 && builtins_.empty(); --minor) {
    const fs::path candidate =
        library_.parent_path() / fmt::format("libnvrtc-builtins.so.{}.{}", kCudaMajor, minor);
    if (!fs::exists(candidate)) continue;
    builtins_ = candidate;
    cuda_version_ = kCudaMajor * 1000 + minor * 10;
  }
  if (builtins_.empty()) {
    throw Error(
        fmt::format("cannot find libnvrtc-builtins.so.{}.* beside {}. Stoker needs the whole "
                    "of CUDA {}'s NVRTC.",
                    kCudaMajor, library_.string(), kCudaMajor));
  }
  identity_ = build_id(library_) + " " + build_id(builtins_);
}

// The library stays loaded: it has threads' state and exit handlers of its own.
Nvrtc::~Nvrtc() = default;

std::string Nvrtc::fingerprint(artifact::Architecture architecture) const {
  return fmt::format("{} {}", identity_, fmt::join(options_for(architecture), " "));
}

KernelImages Nvrtc::compile(const std::string& source, artifact::Architecture architecture) {
  if (const std::scoped_lock lock(loading_); !api_) {
    // NVRTC opens its builtins by their bare name, which finds them only if they are loaded
    // already.
    open_library(builtins_);
    api_ = std::make_unique<const Api>(open_library(library_));
  }
  const Api& api = *api_;
  api.require_support(architecture);

  nvrtcProgram program = nullptr;
  api.check(api.CreateProgram(&program, source.c_str(), "/kernel.cu", 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(api.DestroyProgram)> owner(&program,
                                                                          api.DestroyProgram);
  const std::vector<std::string> options = options_for(architecture);
  std::vector<const char*> arguments;
  for (const std::string& option : options) arguments.push_back(option.c_str());
  const nvrtcResult result =
      api.CompileProgram(program, static_cast<int>(arguments.size()), arguments.data());
  if (result == NVRTC_ERROR_COMPILATION) {
    throw InternalError("NVRTC rejected a kernel:\n" +
                        api.fetch(program, api.GetProgramLogSize, api.GetProgramLog, true));
  }
  api.check(result);
  return {api.fetch(program, api.GetCUBINSize, api.GetCUBIN, false),
          api.fetch(program, api.GetPTXSize, api.GetPTX, true)};
}

}  // namespace stoker::compiler
