#include "client/driver/driver_api.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "artifact/error.h"

// Two steps, so that cuda.h's renaming happens before the name becomes a string.
#define STOKER_QUOTE(symbol) #symbol
#define STOKER_RESOLVE(function) library.resolve(api.function, STOKER_QUOTE(function));

namespace stoker::client {
namespace {

struct Library {
  void* handle;
  std::string_view name;
  std::string_view remedy;

  template <class Function>
  void resolve(Function& function, const char* symbol) const {
    function = reinterpret_cast<Function>(dlsym(handle, symbol));
    if (function == nullptr) throw Error(fmt::format("{} has no {}. {}", name, symbol, remedy));
  }
};

std::string_view advice(CUresult result) {
  switch (result) {
    case CUDA_ERROR_NO_DEVICE:
    case CUDA_ERROR_STUB_LIBRARY:
      return "\nCheck nvidia-smi and CUDA_VISIBLE_DEVICES, or use --device sim.";
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
      return "\nAdd this GPU's architecture to the model's archs and rebuild.";
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
      return "\nUpdate the NVIDIA driver, or add this GPU's architecture to the model's archs.";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
      return "\nThe driver's library and its kernel module differ. Reboot, or reinstall it.";
    default:
      return "";
  }
}

}  // namespace

DriverApi DriverApi::open_cuda() {
  const Library library{dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL), "libcuda.so.1",
                        "Update the NVIDIA driver to 580 or newer, or use --device sim."};
  if (library.handle == nullptr) {
    throw Error(fmt::format(
        "no NVIDIA driver ({}).\nInstall one, or use --device sim to run on the simulator.",
        dlerror()));
  }
  DriverApi api;
  STOKER_DRIVER_FUNCTIONS(STOKER_RESOLVE)
  api.check(api.cuInit(0), "start the NVIDIA driver");
  return api;
}

DriverApi DriverApi::open_simulator(const std::string& path) {
  const Library library{dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL), path,
                        "Point STOKER_SIMULATOR at this version's libstoker_sim.so, or unset it."};
  if (library.handle == nullptr) {
    throw Error(fmt::format("cannot open the simulator ({}).\n{}", dlerror(), library.remedy));
  }
  DriverApi api;
  STOKER_DRIVER_FUNCTIONS(STOKER_RESOLVE)
  STOKER_SIMULATOR_FUNCTIONS(STOKER_RESOLVE)
  api.check(api.cuInit(0), "start the simulator");
  return api;
}

void DriverApi::fail(CUresult result, std::string_view action, std::string_view subject) const {
  const char* name = nullptr;
  const char* reason = nullptr;
  cuGetErrorName(result, &name);
  if (stoker_sim_last_error != nullptr) {
    reason = stoker_sim_last_error();
  } else {
    cuGetErrorString(result, &reason);
  }
  throw Error(fmt::format("cannot {}{}{} ({}): {}{}", action, subject.empty() ? "" : " ", subject,
                          name != nullptr ? name : fmt::format("CUDA error {}", int(result)),
                          reason != nullptr ? reason : "the driver gives no reason",
                          advice(result)));
}

}  // namespace stoker::client
