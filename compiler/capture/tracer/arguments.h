#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>
#include <c10/util/FunctionRef.h>

#include <span>
#include <string>

#include "artifact/program.h"
#include "compiler/capture/tracer/size_ledger.h"

namespace stoker::compiler {

// "aten.add.Tensor"
std::string operator_name(const c10::FunctionSchema& schema);

// With constant sizes. Throws `Error` for a tensor that no program can hold.
artifact::TensorType type_of(const at::Tensor& tensor);

// Gives a tensor's buffer, and puts the real tensor in place of a traced one.
using TensorReader = c10::function_ref<artifact::BufferId(at::Tensor&)>;

// Reads a call as `torch.export` would write it, without the defaults. Afterwards `arguments` holds
// nothing traced or symbolic, and so can be given to the operator.
artifact::Call read_call(const c10::FunctionSchema& schema, std::span<c10::IValue> arguments,
                         const SizeLedger& ledger, TensorReader read_tensor);

}  // namespace stoker::compiler
