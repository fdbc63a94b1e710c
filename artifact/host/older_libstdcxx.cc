// A process has one libstdc++, and in Python that is the system's. These are the symbols that GCC
// 14 asks of it and GCC 12's lacks. `./dev install` fails if another one appears.

#include <cxxabi.h>

#include <exception>
#include <ios>
#include <string>

template void std::string::_M_replace_cold(char*, size_t, const char*, size_t, size_t);

extern "C" [[noreturn]] void __cxa_call_terminate(void* exception) noexcept {
  if (exception != nullptr) abi::__cxa_begin_catch(exception);
  std::terminate();
}

// <iostream> refers to this in place of making an `Init`, which an older library still needs.
namespace std {
void ios_base_library_init() {}
}  // namespace std
[[maybe_unused]] static const std::ios_base::Init kStandardStreams;
