#pragma once

#include <cuda.h>
#include <fmt/format.h>

#include <string>
#include <utility>

#include "artifact/error.h"

namespace stoker::client::simulator {

// A broken rule, with the driver's code for it. The entry points turn it into a result.
class Fault : public Error {
 public:
  Fault(CUresult code, const std::string& what) : Error(what), code_(code) {}

  CUresult code() const { return code_; }

 private:
  CUresult code_;
};

template <class... Arguments>
[[noreturn]] void fail(CUresult code, fmt::format_string<Arguments...> format,
                       Arguments&&... arguments) {
  throw Fault(code, fmt::format(format, std::forward<Arguments>(arguments)...));
}

}  // namespace stoker::client::simulator
