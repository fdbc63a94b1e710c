#pragma once

#include <filesystem>
#include <string>

#include "compiler/capture/tracer/declaration.h"

namespace stoker::client {

// What bazel/private/model.bzl asks of a capture program.
struct CaptureSpec {
  bool wants_weights = false;
  std::string target;
  compiler::Declaration declaration;
  std::filesystem::path output;
};

CaptureSpec read_capture_spec(int argc, char** argv);

}  // namespace stoker::client
