#include "compiler/capture/tracer/call_stack.h"

#include <execinfo.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <utility>

// libbacktrace, under the names that it has in GCC's libstdc++exp. `std::stacktrace` wraps the same
// calls, but keeps only the innermost of inlined frames, which for `x.size(0)` is LibTorch's.
extern "C" {
using BacktraceFailure = void (*)(void* data, const char* message, int code);
using BacktraceFrame = int (*)(void* data, uintptr_t address, const char* file, int line,
                               const char* function);
void* __glibcxx_backtrace_create_state(const char* program, int threaded, BacktraceFailure, void*);
int __glibcxx_backtrace_pcinfo(void* state, uintptr_t address, BacktraceFrame, BacktraceFailure,
                               void* data);
}

namespace stoker::compiler {
namespace {

constexpr int kMaxDepth = 64;
constexpr std::string_view kLibraryFolders[] = {
    "/ATen/",          "/c10/",        "/include/c++/",    "/include/torch/",
    "/torch/include/", "/torch/csrc/", "/include/stoker/", "/_virtual_includes/headers/stoker/"};

thread_local const void* root = nullptr;

bool is_ours(std::string_view file) {
  constexpr std::string_view kThisFile = __FILE__;
  constexpr std::string_view kCheckout = kThisFile.substr(0, kThisFile.rfind("compiler/capture/"));
  if (!file.starts_with(kCheckout)) return false;
  file.remove_prefix(kCheckout.size());
  return file.starts_with("compiler/capture/tracer/") || file.starts_with("client/jit/") ||
         file.starts_with("bazel/private/");
}

// Stops the walk at a line of the user's, which it leaves in the string at `found`.
int visit_frame(void* found, uintptr_t /*address*/, const char* path, int line,
                const char* /*function*/) {
  if (!path || line == 0) return 0;
  std::string_view file = path;
  // Bazel gives the compiler this name for the workspace.
  for (const std::string_view prefix : {"/proc/self/cwd/", "./"}) {
    if (file.starts_with(prefix)) file.remove_prefix(prefix.size());
  }
  const auto holds = [&](std::string_view folder) { return file.find(folder) != file.npos; };
  if (is_ours(file) || std::ranges::any_of(kLibraryFolders, holds)) return 0;
  *static_cast<std::string*>(found) = fmt::format("{}:{}", file, line);
  return 1;
}

void ignore_failure(void* /*data*/, const char* /*message*/, int /*code*/) {}

}  // namespace

CallStack::Root::Root(const void* return_address) : outer_(std::exchange(root, return_address)) {}
CallStack::Root::~Root() { root = outer_; }

CallStack::CallStack(std::vector<void*> addresses) : addresses_(std::move(addresses)) {
  addresses_.erase(std::ranges::find(addresses_, root), addresses_.end());
}

CallStack CallStack::here() {
  std::vector<void*> addresses(kMaxDepth);
  addresses.resize(backtrace(addresses.data(), kMaxDepth));
  return CallStack(std::move(addresses));
}

// "frame #3: name + 0x6c (0x7f3a1c2b4d5e in library)"
CallStack CallStack::from_text(std::string_view backtrace) {
  constexpr std::string_view kStart = " (0x";
  std::vector<void*> addresses;
  for (size_t at = 0; (at = backtrace.find(kStart)) != backtrace.npos;) {
    backtrace.remove_prefix(at + kStart.size());
    uintptr_t address = 0;
    std::from_chars(backtrace.data(), backtrace.data() + backtrace.size(), address, 16);
    addresses.push_back(reinterpret_cast<void*>(address));
  }
  return CallStack(std::move(addresses));
}

std::string CallStack::user_line() const {
  static void* const state =
      __glibcxx_backtrace_create_state(nullptr, /*threaded=*/1, ignore_failure, nullptr);
  std::string line;
  for (size_t i = 0; state && line.empty() && i < addresses_.size(); ++i) {
    const uintptr_t in_the_call = reinterpret_cast<uintptr_t>(addresses_[i]) - 1;
    __glibcxx_backtrace_pcinfo(state, in_the_call, visit_frame, ignore_failure, &line);
  }
  return line;
}

std::string CallStack::explain(const std::string& message) const {
  if (addresses_.empty()) return message;
  if (const std::string line = user_line(); !line.empty()) return line + ": " + message;
  return message +
         "\nThe line is not known, since the model has no debug information. Compile it with -g1, "
         "and do not strip it (in Bazel, --strip=never).";
}

}  // namespace stoker::compiler
