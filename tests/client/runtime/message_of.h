#pragma once

#include <functional>
#include <string>

#include "artifact/error.h"

namespace stoker::client {

template <class Exception = Error>
std::string message_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Exception& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace stoker::client
