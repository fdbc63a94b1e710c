#include "compiler/capture/tracer/arguments.h"

#include <ATen/core/Tensor.h>

#include <algorithm>

#include "artifact/error.h"
#include "compiler/capture/operator_effects.h"
#include "compiler/capture/tracer/symbolic_integer.h"

namespace stoker::compiler {
namespace {

using artifact::Argument;
using artifact::Expr;
using artifact::Marker;
using c10::IValue;

artifact::DType dtype_for(c10::ScalarType type) {
  if (const auto dtype = artifact::dtype_named(c10::getDtypeNames(type).first)) return *dtype;
  throw Error(std::string("tensors of type ") + c10::toString(type) + " are not supported");
}

Marker marker_for(c10::Layout layout) {
  if (layout != c10::kStrided) throw Error("sparse and MKL-DNN tensors are not supported");
  return Marker::kStridedLayout;
}

Marker marker_for(c10::MemoryFormat format) {
  return format == c10::MemoryFormat::Contiguous     ? Marker::kContiguousFormat
         : format == c10::MemoryFormat::Preserve     ? Marker::kPreserveFormat
         : format == c10::MemoryFormat::ChannelsLast ? Marker::kChannelsLast
                                                     : Marker::kChannelsLast3d;
}

bool is_written(const c10::AliasInfo& alias) {
  return alias.isWrite() || std::ranges::any_of(alias.containedTypes(), is_written);
}

struct Reader {
  const SizeLedger& ledger;
  TensorReader read_tensor;

  Argument read(IValue& value, c10::TypePtr type) const {
    if (const auto* optional = type->castRaw<c10::OptionalType>()) {
      type = c10::TypePtr(optional->getElementType());
    }
    if (value.isNone()) return {Marker::kNone};
    if (value.isTensor()) return tensor(value.toTensor());
    if (value.isList()) return list(value, type->containedType(0));
    if (value.isSymInt()) {
      const Expr size = expression_of(*value.toSymInt().toSymNode(), ledger);
      value = ledger.value_of(size);
      return {size};
    }
    if (value.isSymBool()) value = value.toSymBool().guard_bool(__FILE__, __LINE__);
    // On the stack, these three are plain integers.
    if (type->kind() == c10::ScalarTypeType::Kind) return {dtype_for(value.toScalarType())};
    if (type->kind() == c10::LayoutType::Kind) return {marker_for(value.toLayout())};
    if (type->kind() == c10::MemoryFormatType::Kind) return {marker_for(value.toMemoryFormat())};
    if (value.isInt()) return {Expr(value.toInt())};
    if (value.isBool()) return {artifact::Condition{value.toBool() ? 1 : 0}};
    if (value.isDouble()) return {value.toDouble()};
    if (value.isString()) return {value.toStringRef()};
    if (value.isDevice()) return {Marker::kModelDevice};
    if (value.isGenerator()) throw Error("it is given a generator.\nUse the default one.");
    throw Error("an argument of the kind " + value.tagKind() + " is not supported");
  }

  Argument tensor(at::Tensor& given) const {
    if (!given.defined()) return {Marker::kNone};
    if (!given.unsafeGetTensorImpl()->is_wrapped_number()) {
      return {artifact::TensorRef{read_tensor(given), {}}};
    }
    IValue number = given.item();
    return read(number, c10::NumberType::get());
  }

  // The caller may own the list, so the real items go into another.
  Argument list(IValue& value, const c10::TypePtr& item_type) const {
    Argument::List items;
    c10::impl::GenericList real(value.isSymIntList() ? c10::TypePtr(c10::IntType::get())
                                                     : value.toList().elementType());
    for (IValue item : value.toListRef()) {
      items.push_back(read(item, item_type));
      real.push_back(std::move(item));
    }
    value = real;
    return {std::move(items)};
  }
};

// Only a trace at another shape can show the guess to be right. None is accepted without one.
void recognize_sizes(Argument& argument, const SizeLedger& ledger) {
  artifact::Shape sizes;
  for_each_expr(argument, [&](Expr& size) { sizes.push_back(size); });
  ledger.recognize(sizes);
  auto next = sizes.begin();
  for_each_expr(argument, [&](Expr& size) { size = *next++; });
}

}  // namespace

std::string operator_name(const c10::FunctionSchema& schema) {
  std::string name = schema.name();
  name.replace(name.find("::"), 2, ".");
  return name + "." + (schema.overload_name().empty() ? "default" : schema.overload_name());
}

artifact::TensorType type_of(const at::Tensor& tensor) {
  if (tensor.is_nested()) throw Error("nested tensors are not supported");
  marker_for(tensor.layout());
  return {dtype_for(tensor.scalar_type()), {tensor.sizes().begin(), tensor.sizes().end()}};
}

artifact::Call read_call(const c10::FunctionSchema& schema, std::span<IValue> arguments,
                         const SizeLedger& ledger, TensorReader read_tensor) {
  const Reader reader{ledger, read_tensor};
  artifact::Call call{.op = operator_name(schema)};
  std::vector<artifact::NamedArgument> defaults;  // needed if a positional argument follows
  std::set<std::string> writes;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const c10::Argument& parameter = schema.arguments()[i];
    const std::string& name = parameter.name();
    Argument argument = reader.read(arguments[i], parameter.real_type());
    if (name == "size" || name == "shape") recognize_sizes(argument, ledger);
    if (parameter.alias_info() && is_written(*parameter.alias_info())) writes.insert(name);

    std::optional<IValue> fallback = parameter.default_value();
    if (fallback && reader.read(*fallback, parameter.real_type()) == argument) {
      defaults.push_back({name, std::move(argument)});
      continue;
    }
    if (!parameter.kwarg_only()) std::ranges::move(defaults, std::back_inserter(call.arguments));
    defaults.clear();
    call.arguments.push_back({name, std::move(argument)});
  }
  mark_written_arguments(call, {});
  for (artifact::NamedArgument& named : call.arguments)
    named.written |= writes.contains(named.name);
  if (is_library_call(call)) call.kind = artifact::Call::Kind::kLibrary;
  return call;
}

}  // namespace stoker::compiler
