#include "client/runtime/operator_call.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "client/runtime/tensors.h"

namespace stoker::client {
namespace {

using artifact::Argument;
using artifact::Marker;
using c10::IValue;

c10::OperatorHandle find_operator(const std::string& op) {
  const size_t first = op.find('.');
  const size_t last = op.rfind('.');
  if (first != last) {
    const std::string name = op.substr(0, first) + "::" + op.substr(first + 1, last - first - 1);
    const std::string overload = op.substr(last + 1);
    auto handle =
        c10::Dispatcher::singleton().findSchema({name, overload == "default" ? "" : overload});
    if (handle) return *std::move(handle);
  }
  if (op.starts_with("aten.")) {
    throw Error(fmt::format(
        "this LibTorch has no operator {}.\nExport the model with the PyTorch that runs it.", op));
  }
  throw Error(fmt::format(
      "the operator {} is not registered.\nName the library that defines it, with --library or "
      "the `libraries` option.",
      op));
}

bool writes(const c10::AliasInfo& alias) {
  return alias.isWrite() || std::ranges::any_of(alias.containedTypes(), writes);
}

bool is_view(const c10::Argument& result) {
  return result.alias_info() && !writes(*result.alias_info());
}

bool is_constant(const Argument& argument) {
  if (const auto* list = argument.as<Argument::List>()) {
    return std::ranges::all_of(*list, is_constant);
  }
  if (const auto* expr = argument.as<artifact::Expr>()) return expr->as_constant().has_value();
  if (const auto* flag = argument.as<artifact::Condition>()) {
    return flag->value.as_constant().has_value();
  }
  return !argument.as<artifact::TensorRef>() && !argument.as<artifact::FloatRef>();
}

bool names_tensor(const artifact::NamedArgument& argument) {
  bool found = false;
  if (!argument.value.as<artifact::FloatRef>()) {
    for_each_buffer(argument.value, [&](artifact::BufferId) { found = true; });
  }
  return found;
}

class ConstantOperands final : public Operands {
 public:
  Value value_of(const Argument& argument) override { return constant_value(argument).value(); }
};

IValue box_marker(Marker marker, c10::Device device) {
  switch (marker) {
    case Marker::kNone:
      break;
    case Marker::kModelDevice:
      return device;
    case Marker::kStridedLayout:
      return c10::kStrided;
    case Marker::kContiguousFormat:
      return c10::MemoryFormat::Contiguous;
    case Marker::kChannelsLast:
      return c10::MemoryFormat::ChannelsLast;
    case Marker::kChannelsLast3d:
      return c10::MemoryFormat::ChannelsLast3d;
    case Marker::kPreserveFormat:
      return c10::MemoryFormat::Preserve;
  }
  return {};
}

// Converts as Python's binding of the operator would.
IValue box_leaf(Value value, c10::TypeKind wanted) {
  if (auto* text = std::get_if<std::string>(&value)) return std::move(*text);
  if (auto* tensor = std::get_if<at::Tensor>(&value)) {
    if (wanted == c10::TensorType::Kind) return std::move(*tensor);
    value = to_number(*tensor);
  }
  if (wanted == c10::TensorType::Kind) {
    // A wrapped number takes part in type promotion as a Python number does.
    at::Tensor wrapped = to_tensor(value);
    wrapped.unsafeGetTensorImpl()->set_wrapped_number(true);
    return wrapped;
  }
  const c10::Scalar number =
      std::holds_alternative<bool>(value)     ? c10::Scalar(std::get<bool>(value))
      : std::holds_alternative<double>(value) ? c10::Scalar(std::get<double>(value))
                                              : c10::Scalar(std::get<int64_t>(value));
  if (wanted == c10::FloatType::Kind) return number.toDouble();
  if (wanted == c10::BoolType::Kind) return number.toBool();
  if (wanted == c10::IntType::Kind && number.isBoolean()) return number.toLong();
  return number;
}

// `repeats` is the N of `int[N]`, where one number may stand for the list.
IValue box(const Argument& argument, const c10::TypePtr& type, int repeats, c10::Device device,
           Operands& operands) {
  if (argument.is_none() && type->kind() == c10::TensorType::Kind) return at::Tensor();
  if (const auto* marker = argument.as<Marker>()) return box_marker(*marker, device);
  if (const auto* optional = type->castRaw<c10::OptionalType>()) {
    return box(argument, optional->getElementType(), repeats, device, operands);
  }
  if (const auto* dtype = argument.as<artifact::DType>()) return scalar_type_of(*dtype);
  if (type->kind() == c10::DeviceObjType::Kind) return device;

  const auto* items = argument.as<Argument::List>();
  if (const auto* list_type = type->castRaw<c10::ListType>()) {
    const c10::TypePtr& item_type = list_type->getElementType();
    c10::impl::GenericList list(item_type);
    const size_t count = items ? items->size() : repeats;
    for (size_t i = 0; i < count; ++i) {
      list.push_back(box(items ? (*items)[i] : argument, item_type, 1, device, operands));
    }
    return list;
  }
  if (items) throw Error(fmt::format("a list was given for a parameter of type {}", type->str()));
  return box_leaf(operands.value_of(argument), type->kind());
}

IValue box(const Argument& argument, const c10::Argument& parameter, c10::Device device,
           Operands& operands) {
  return box(argument, parameter.type(), parameter.N().value_or(1), device, operands);
}

void flatten(const IValue& value, std::vector<Value>& results) {
  if (value.isList()) {
    for (const IValue& item : value.toListRef()) flatten(item, results);
  } else if (value.isTensor() && value.toTensor().defined()) {
    results.emplace_back(value.toTensor());
  } else if (value.isBool()) {
    results.emplace_back(value.toBool());
  } else if (value.isInt()) {
    results.emplace_back(value.toInt());
  } else if (value.isDouble()) {
    results.emplace_back(value.toDouble());
  } else {
    results.emplace_back();
  }
}

}  // namespace

void load_operator_libraries(std::span<const std::filesystem::path> libraries) {
  for (const std::filesystem::path& library : libraries) {
    if (!dlopen(std::filesystem::absolute(library).c_str(), RTLD_NOW)) {
      throw Error(fmt::format("cannot load an operator library: {}", dlerror()));
    }
  }
}

struct OperatorCall::Resolved {
  c10::OperatorHandle handle;
  c10::Device device;
  std::vector<IValue> stack;                         // with gaps for `varying`
  std::vector<std::pair<size_t, Argument>> varying;  // by position in the schema
  std::string undeclared_write;

  std::vector<IValue> arguments(Operands& operands) const {
    const std::vector<c10::Argument>& parameters = handle.schema().arguments();
    std::vector<IValue> filled = stack;
    for (const auto& [position, argument] : varying) {
      filled[position] = box(argument, parameters[position], device, operands);
    }
    return filled;
  }

  std::vector<Value> call(std::vector<IValue> filled) const {
    handle.callBoxed(filled);
    std::vector<Value> results;
    for (const IValue& value : filled) flatten(value, results);
    return results;
  }
};

OperatorCall::OperatorCall(const artifact::Call& call, c10::Device device) {
  Resolved resolved{find_operator(call.op), device};
  const c10::FunctionSchema& schema = resolved.handle.schema();
  for (const artifact::NamedArgument& argument : call.arguments) {
    if (!schema.argumentIndexWithName(argument.name)) {
      throw Error(fmt::format("{} has no parameter \"{}\"", toString(schema), argument.name));
    }
  }

  const bool is_factory = std::ranges::none_of(call.arguments, names_tensor);
  ConstantOperands constants;
  for (const c10::Argument& parameter : schema.arguments()) {
    const auto given =
        std::ranges::find(call.arguments, parameter.name(), &artifact::NamedArgument::name);
    IValue& boxed = resolved.stack.emplace_back();
    if (given == call.arguments.end()) {
      if (!parameter.default_value()) {
        throw Error(fmt::format("{} needs a value for \"{}\"", toString(schema), parameter.name()));
      }
      boxed = *parameter.default_value();
    } else if (is_constant(given->value)) {
      boxed = box(given->value, parameter, device, constants);
    } else {
      resolved.varying.emplace_back(resolved.stack.size() - 1, given->value);
      if (parameter.alias_info() && writes(*parameter.alias_info()) && !given->written) {
        resolved.undeclared_write = parameter.name();
      }
    }
    if (is_factory && parameter.name() == "device" && boxed.isNone()) boxed = device;
  }
  resolved_ = std::make_shared<const Resolved>(std::move(resolved));
}

OperatorCall::Returns OperatorCall::returns() const {
  const c10::FunctionSchema& schema = resolved_->handle.schema();
  if (schema.arguments().empty() || schema.returns().empty()) return Returns::kNew;
  const c10::AliasInfo* self = schema.arguments().front().alias_info();
  if (!self || !schema.returns().front().alias_info()) return Returns::kNew;
  return self->isWrite() ? Returns::kSelf : Returns::kView;
}

void OperatorCall::require_known_effects() const {
  const c10::FunctionSchema& schema = resolved_->handle.schema();
  if (!schema.name().starts_with("aten::") && std::ranges::any_of(schema.returns(), is_view)) {
    throw Error(
        "the operator returns a view of its argument, but the model was compiled as if it did "
        "not.\nHave it return a clone.");
  }
  if (resolved_->undeclared_write.empty()) return;
  throw Error(fmt::format(
      "the operator writes its argument \"{}\", but the model was compiled as if it did not.\n"
      "Capture a custom operator with `stoker_model`, which records what it writes. For one of "
      "ATen's, use the form that returns a new tensor.",
      resolved_->undeclared_write));
}

std::vector<Value> OperatorCall::operator()(Operands& operands) const {
  return resolved_->call(resolved_->arguments(operands));
}

std::function<std::vector<Value>()> OperatorCall::bind(Operands& operands) const {
  return [resolved = resolved_, stack = resolved_->arguments(operands)] {
    return resolved->call(stack);
  };
}

}  // namespace stoker::client
