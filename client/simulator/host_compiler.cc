#include "client/simulator/host_compiler.h"

#include <fmt/ranges.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "artifact/digest.h"
#include "artifact/file.h"
#include "artifact/host/places.h"
#include "artifact/host/process.h"
#include "client/simulator/fault.h"
#include "client/simulator/settings.h"

namespace stoker::client::simulator {
namespace {

constexpr std::array kFlags = {
    "-std=c++20",
    // At -O0 every local costs a hook, and -O1 splits a vector access into its lanes.
    "-Og",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-strict-aliasing",
    "-fsigned-char",
    "-fno-exceptions",
    "-fno-rtti",
    // A hook reports a fault by throwing through the kernel's frames.
    "-fasynchronous-unwind-tables",
    // Half of a fiber's stack.
    "-Werror=frame-larger-than=131072",
    "-fsanitize=thread",
    "--param=tsan-instrument-func-entry-exit=0",
    "-fsanitize=alignment,bool,bounds-strict,return,unreachable",
    "-fsanitize=signed-integer-overflow,shift,integer-divide-by-zero",
    "-fno-sanitize-recover=all",
    "-fPIC",
    "-fno-plt",
    "-fvisibility=hidden",
    "-fno-gnu-unique",
    "-pipe",
    "-shared",
    // No sanitizer runtime. libm comes with the simulator, and libgcc converts _Float16.
    "-nostdlib",
};

// The linker renames these to __wrap_NAME, so our hooks cannot clash with a real sanitizer's.
constexpr std::array kHooks = {
    "__tsan_init",
    "__tsan_read1",
    "__tsan_read2",
    "__tsan_read4",
    "__tsan_read8",
    "__tsan_read16",
    "__tsan_read_range",
    "__tsan_write1",
    "__tsan_write2",
    "__tsan_write4",
    "__tsan_write8",
    "__tsan_write16",
    "__tsan_write_range",
    "__ubsan_handle_add_overflow_abort",
    "__ubsan_handle_sub_overflow_abort",
    "__ubsan_handle_mul_overflow_abort",
    "__ubsan_handle_negate_overflow_abort",
    "__ubsan_handle_divrem_overflow_abort",
    "__ubsan_handle_shift_out_of_bounds_abort",
    "__ubsan_handle_out_of_bounds_abort",
    "__ubsan_handle_type_mismatch_v1_abort",
    "__ubsan_handle_load_invalid_value_abort",
    "__ubsan_handle_missing_return",
    "__ubsan_handle_builtin_unreachable",
};

using artifact::Outcome;

// Empty if the compiler will do.
std::string objection(const Outcome& probe) {
  const auto defines = [&](const char* macro) {
    return probe.output.find(fmt::format("#define {} ", macro)) != std::string::npos;
  };
  if (!probe.succeeded) return "it did not run: " + probe.output.substr(0, probe.output.find('\n'));
  // Clang turns a vector copy into memcpy, and checks no alignment for it.
  if (!defines("__GNUC__") || defines("__clang__")) return "it is not GCC";
  if (!defines("__FLT16_MAX__")) return "it has no _Float16";
  return "";
}

}  // namespace

ScratchDirectory::ScratchDirectory() {
  const std::string parent = environment_variable("TMPDIR").value_or("/tmp");
  std::string name = parent + "/stoker-sim-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    fail(CUDA_ERROR_OPERATING_SYSTEM, "cannot make a directory in {}: {}. Set TMPDIR.", parent,
         std::generic_category().message(errno));
  }
  path_ = std::filesystem::absolute(name);
}

ScratchDirectory::~ScratchDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

HostCompiler HostCompiler::find() {
  std::vector<std::string> candidates = {"g++", "c++"};
  for (const std::filesystem::path& folder : artifact::loader_folders()) {
    const std::filesystem::path in_conda = folder / "../bin/x86_64-conda-linux-gnu-g++";
    if (std::error_code ignored; exists(in_conda, ignored)) candidates.push_back(in_conda);
  }
  if (const auto cxx = environment_variable("CXX")) candidates.insert(candidates.begin(), *cxx);
  if (const auto chosen = environment_variable("STOKER_SIM_CXX")) candidates = {*chosen};

  std::string objections;
  for (const std::string& program : candidates) {
    const Outcome probe = artifact::run_program({program, "-dM", "-E", "-x", "c++", "/dev/null"});
    const std::string reason = objection(probe);
    if (reason.empty()) return {program, probe.output};
    objections += fmt::format("\n  {}: {}", program, reason);
  }
  fail(CUDA_ERROR_JIT_COMPILER_NOT_FOUND,
       "the simulator needs GCC 12 or newer. Install g++, or set STOKER_SIM_CXX. It tried:{}",
       objections);
}

HostCompiler::HostCompiler(std::string program, std::string_view predefined_macros) {
  command_.assign(kFlags.begin(), kFlags.end());
  command_.push_back(fmt::format("-Wl,--wrap={}", fmt::join(kHooks, ",--wrap=")));
#ifdef __x86_64__
  // The same results as libm and libgcc give, without the calls.
  if (__builtin_cpu_supports("fma")) command_.emplace_back("-mfma");
  if (__builtin_cpu_supports("f16c")) command_.emplace_back("-mf16c");
#endif
  const std::string flags = fmt::to_string(fmt::join(command_, " "));
  identity_ = artifact::Digest::of_fields({predefined_macros, flags}).hex();
  command_.insert(command_.begin(), std::move(program));
}

std::string HostCompiler::compile(std::string_view source) const {
  const ScratchDirectory scratch;
  const std::filesystem::path input = scratch.path() / "kernel.cc";
  const std::filesystem::path output = scratch.path() / "kernel.so";
  artifact::write_file(input, source);
  std::vector<std::string> command = command_;
  // The object names the simulator by its soname alone, so it binds to whichever copy loads it.
  command.insert(command.end(), {input, "-o", output, artifact::own_file(), "-lgcc"});
  const Outcome outcome = artifact::run_program(std::move(command));
  if (!outcome.succeeded) {
    fail(CUDA_ERROR_INVALID_SOURCE, "{} cannot build the kernel for the host:\n{}", command_[0],
         outcome.output);
  }
  return artifact::read_file(output);
}

}  // namespace stoker::client::simulator
