#pragma once

#include <string>

#include "artifact/error.h"

namespace stoker::cli {

// Puts the flag's name before whatever `parse` finds wrong with its value.
template <typename Parse, typename Value>
auto parse_flag(const char* flag, const Parse& parse, const Value& value) try {
  return parse(value);
} catch (const UsageError& error) {
  throw UsageError(std::string(flag) + ": " + error.what());
}

}  // namespace stoker::cli
