#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <string>

#include "artifact/error.h"

namespace stoker::artifact {

using testing::HasSubstr;

// The message of the error that `action` throws, or "accepted". Other exceptions fail the test.
template <class Kind = Error>
std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const Kind& error) {
    return error.what();
  }
  return "accepted";
}

}  // namespace stoker::artifact
