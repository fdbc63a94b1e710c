#pragma once

#include <map>
#include <string>
#include <vector>

#include "artifact/signature.h"

namespace stoker::compiler {

// The `inputs` and `dims` of a Bazel rule.
struct Declaration {
  std::map<std::string, std::string> inputs;
  std::map<std::string, std::string> dims;
};

// The symbols, the inputs in the order of `names`, and the structure of a call. Throws `Error`.
artifact::Signature signature_of(const Declaration& declaration,
                                 const std::vector<std::string>& names);

// The structure of a result that is a tuple of `count` tensors, or else one tensor.
std::string result_structure(bool is_tuple, size_t count);

}  // namespace stoker::compiler
