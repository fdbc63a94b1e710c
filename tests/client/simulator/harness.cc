#include "tests/client/simulator/harness.h"

#include <dlfcn.h>
#include <nvrtc.h>

#include <array>
#include <cstdlib>
#include <map>
#include <stdexcept>

#include "artifact/error.h"

namespace stoker::client {
namespace {

void* nvrtc_symbol(const char* name) {
  static void* const library = [] {
    dlopen("libnvrtc-builtins.so", RTLD_NOW);
    return dlopen("libnvrtc.so", RTLD_NOW);
  }();
  if (library == nullptr) throw std::runtime_error(dlerror());
  return dlsym(library, name);
}

#define NVRTC(function) reinterpret_cast<decltype(&(function))>(nvrtc_symbol(#function))

std::string output(nvrtcProgram program, decltype(&nvrtcGetPTXSize) get_size,
                   decltype(&nvrtcGetPTX) get) {
  size_t size = 0;
  get_size(program, &size);
  std::string bytes(size, '\0');
  get(program, bytes.data());
  return bytes;
}

}  // namespace

std::string nvrtc_image(const std::string& source, const std::string& target) {
  static std::map<std::string, std::string> images;
  std::string& image = images[target + source];
  if (!image.empty()) return image;

  nvrtcProgram program = nullptr;
  NVRTC(nvrtcCreateProgram)(&program, source.c_str(), "k.cu", 0, nullptr, nullptr);
  const std::string architecture = "-arch=" + target;
  const std::array options = {architecture.c_str(), "--fmad=false", "--no-cache", "--minimal"};
  if (NVRTC(nvrtcCompileProgram)(program, options.size(), options.data()) != NVRTC_SUCCESS) {
    throw std::runtime_error(
        output(program, NVRTC(nvrtcGetProgramLogSize), NVRTC(nvrtcGetProgramLog)));
  }
  image = target.starts_with("sm_")
              ? output(program, NVRTC(nvrtcGetCUBINSize), NVRTC(nvrtcGetCUBIN))
              : output(program, NVRTC(nvrtcGetPTXSize), NVRTC(nvrtcGetPTX));
  NVRTC(nvrtcDestroyProgram)(&program);
  return image;
}

std::string kernel_source(std::string_view parameters, std::string_view body,
                          std::string_view helpers) {
  // Without helpers, the body starts at line 2.
  return "template <class T, int N> struct alignas(sizeof(T) * N) Vector { T lane[N]; }; " +
         std::string(helpers) + " extern \"C\" __global__ void __launch_bounds__(128) k(" +
         std::string(parameters) + ") { const int i = blockIdx.x * blockDim.x + threadIdx.x;\n" +
         std::string(body) + "\n}\n";
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
    return "no error";
  } catch (const Error& error) {
    return error.what();
  }
}

ScopedVariable::ScopedVariable(const char* name, const std::string& value) : name_(name) {
  if (const char* previous = std::getenv(name)) previous_ = previous;
  setenv(name, value.c_str(), 1);
}

ScopedVariable::~ScopedVariable() {
  if (previous_) {
    setenv(name_, previous_->c_str(), 1);
  } else {
    unsetenv(name_);
  }
}

Kernel SimulatorTest::load(const std::string& source, const std::vector<size_t>& parameter_sizes,
                           const std::string& target) const {
  const std::string image = nvrtc_image(source, target);
  simulator::add_source(image, source);
  return {device_, image, "k", parameter_sizes};
}

}  // namespace stoker::client
