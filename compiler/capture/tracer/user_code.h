#pragma once

#include <functional>
#include <string>

#include "artifact/error.h"
#include "compiler/capture/tracer/call_stack.h"

// Whose fault a failure is, and at which line.
namespace stoker::compiler {

// What the user's code is doing at this moment cannot be traced.
struct Refusal : Error {
  explicit Refusal(const std::string& message, CallStack where = CallStack::here())
      : Error(message), stack(std::move(where)) {}

  Error with_line() const { return Error(stack.explain(what())); }

  CallStack stack;
};

// What `code` throws comes out as an `Error`, with the line if it is a `Refusal` or LibTorch's.
void run_user_code(const std::function<void()>& code);

// For what Stoker's own code threw: throws `InternalError` if that is a broken invariant.
void throw_if_internal(const std::exception& error);

}  // namespace stoker::compiler
