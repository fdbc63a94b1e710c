#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "artifact/program.h"

// What the compiler must know of operators' schemas, without LibTorch. A test holds these against
// PyTorch's own, and the runtime refuses a plan whose operator writes anything else.
namespace stoker::compiler {

// "add_" for "aten.add_.Tensor", and empty outside the aten namespace.
std::string_view aten_name(std::string_view op);

// "add" for "add_" and "__and__" for "__iand__". Empty if the operator does not work in place.
std::string out_of_place_name(std::string_view name);

// Sets `written` on the arguments that the call writes. `custom_writes` lists them for operators
// outside ATen.
void mark_written_arguments(artifact::Call& call,
                            const std::map<std::string, std::set<std::string>>& custom_writes);

// Whether a result can share memory with an argument that the operator does not write.
bool may_return_alias(std::string_view name);

// A matrix product, a convolution or attention, with no randomness.
bool is_library_call(const artifact::Call& call);
const std::set<std::string_view>& library_operators();

}  // namespace stoker::compiler
