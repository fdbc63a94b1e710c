#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <variant>
#include <vector>

#include "artifact/program.h"

namespace stoker::artifact {

// A size that varies. Ranges include both ends.
struct Symbol {
  std::string name;  // for messages: the rule's name for it, where there is one
  int64_t min = 0;
  int64_t max = std::numeric_limits<int64_t>::max();

  bool operator==(const Symbol&) const = default;
};

// One leaf of the call's arguments.
struct Input {
  std::string name;  // the parameter of forward(), then the path into it: "x", "pair.0", "d.key"
  // A tensor, or a value that the caller's must equal. An int may be symbolic.
  std::variant<TensorType, Argument> expected;

  bool operator==(const Input&) const = default;
};

// An entry of the module's `state_dict()`.
struct Weight {
  std::vector<std::string> names;  // several if tied; any one of them will do
  TensorType type;

  bool operator==(const Weight&) const = default;
};

// A tensor that the model needs but no checkpoint holds, such as a non-persistent buffer.
struct Constant {
  TensorType type;
  std::string bytes;  // contiguous

  bool operator==(const Constant&) const = default;
};

// How a variant is called, and where it is valid. A program's parameters are the tensors among
// `inputs`, then `weights`, then `constants`, all contiguous.
struct Signature {
  std::vector<Symbol> symbols;  // those that no input fixes get their values from steps
  std::vector<Input> inputs;
  std::vector<Expr> guards;  // beyond the inputs' types and the symbols' ranges
  std::vector<Weight> weights;
  std::vector<Constant> constants;
  std::vector<std::string> parameter_names;  // of forward(), for the arguments that were given
  // PyTorch's pytree specs, as `treespec_dumps` writes them, of (args, kwargs) and of the result.
  std::string input_structure;
  std::string output_structure;

  bool operator==(const Signature&) const = default;
};

}  // namespace stoker::artifact
