#include "compiler/lowering/operation.h"

#include <algorithm>

#include "compiler/graph/layout.h"
#include "compiler/graph/simplify.h"
#include "compiler/lowering/type_promotion.h"

namespace stoker::compiler {

using artifact::Argument;

Operation::Operation(const artifact::Call& call, const artifact::Program& program,
                     const Memory& memory, TensorGraph& graph)
    : call_(call), program_(program), memory_(memory), graph_(graph), read_(call.arguments.size()) {
  // These never change a result's values.
  ignore({"device", "layout", "pin_memory", "memory_format", "non_blocking"});
}

Expr Operation::simplified(const Expr& expr) const { return simplify(expr, graph_.ranges()); }

const artifact::Buffer& Operation::result_buffer(size_t index) const {
  decline_unless(index < call_.results.size());
  if (const auto* result = std::get_if<artifact::BufferResult>(&call_.results[index])) {
    return program_.buffers[result->buffer];
  }
  decline_unless(!call_.arguments.empty() && call_.arguments[0].written &&
                 call_.arguments[0].value.as<artifact::TensorRef>());
  return program_.buffers[call_.arguments[0].value.as<artifact::TensorRef>()->buffer];
}

artifact::TensorType Operation::result(size_t index) const {
  const artifact::TensorType& type = result_buffer(index).type;
  return {type.dtype, simplify(type.shape, graph_.ranges())};
}

const artifact::Buffer& Operation::input_buffer() const {
  const auto* input = call_.arguments.at(0).value.as<artifact::TensorRef>();
  decline_unless(input != nullptr);
  return program_.buffers[input->buffer];
}

Shape Operation::input_strides() const { return simplify(input_buffer().strides, graph_.ranges()); }

Expr Operation::input_is_contiguous() const {
  return simplified(is_contiguous(input_buffer().type.shape, input_buffer().strides));
}

Expr Operation::result_is_contiguous() const {
  return simplified(is_contiguous(result_buffer(0).type.shape, result_buffer(0).strides));
}

bool Operation::keeps_strides() const {
  return input_strides() == simplify(result_buffer(0).strides, graph_.ranges());
}

const Argument* Operation::find(Key key) {
  const auto& arguments = call_.arguments;
  const auto* name = std::get_if<std::string_view>(&key);
  const size_t position =
      name ? std::ranges::find(arguments, *name, &artifact::NamedArgument::name) - arguments.begin()
           : std::get<int>(key);
  if (position >= arguments.size()) return nullptr;
  read_[position] = true;
  return &arguments[position].value;
}

bool Operation::has(Key key) {
  const Argument* found = find(key);
  return found && !found->is_none();
}

void Operation::ignore(std::initializer_list<Key> keys) {
  for (const Key& key : keys) find(key);
}

bool Operation::all_arguments_read() const {
  for (size_t i = 0; i < read_.size(); ++i) {
    if (!read_[i] && !call_.arguments[i].value.is_none()) return false;
  }
  return true;
}

const Argument& Operation::argument(Key key) {
  decline_unless(has(key));
  return *find(key);
}

Tensor Operation::to_tensor(const Argument& argument) const {
  decline_unless(argument.as<artifact::TensorRef>() != nullptr);
  return memory_.read(argument.as<artifact::TensorRef>()->buffer);
}

std::vector<std::optional<Tensor>> Operation::optional_tensors(Key key) {
  std::vector<std::optional<Tensor>> tensors;
  for (const Argument& item : get<Argument::List>(key)) {
    tensors.push_back(item.is_none() ? std::nullopt : std::optional(to_tensor(item)));
  }
  return tensors;
}

Tensors Operation::tensors(Key key) {
  Tensors tensors;
  for (const Argument& item : get<Argument::List>(key)) tensors.push_back(to_tensor(item));
  return tensors;
}

Tensor Operation::operand(Key key, DType dtype) {
  const Argument& given = argument(key);
  if (const auto* real = given.as<double>()) return real_literal(graph_, *real, dtype);
  if (const auto* held = given.as<artifact::FloatRef>())
    return memory_.read(held->buffer).to(dtype);
  const auto* condition = given.as<artifact::Condition>();
  const Expr* integer = condition ? &condition->value : given.as<Expr>();
  if (!integer) return to_tensor(given).to(dtype);
  if (integer->as_constant()) return integer_literal(graph_, integer->constant_term(), dtype);
  return index_tensor(graph_, {}, *integer).to(dtype);
}

Tensor Operation::operand_or(Key key, DType dtype, double fallback) {
  return has(key) ? operand(key, dtype) : real_literal(graph_, fallback, dtype);
}

DType Operation::promoted(std::initializer_list<Key> keys) {
  TypePromotion promotion;
  for (const Key& key : keys) {
    const Argument& given = argument(key);
    if (const auto* tensor = given.as<artifact::TensorRef>()) {
      const artifact::TensorType& type = program_.buffers[tensor->buffer].type;
      promotion.add(type.dtype,
                    type.shape.empty() ? TypePromotion::kTensorOfRankZero : TypePromotion::kTensor);
    } else {
      promotion.add(given.as<artifact::Condition>() ? DType::kBool
                    : given.as<Expr>()              ? DType::kInt64
                                                    : DType::kFloat32,
                    TypePromotion::kNumber);
    }
  }
  return promotion.result();
}

// In place, the result's type is the destination's, which may be narrower than the arithmetic's.
DType Operation::common_type() {
  DType common = result().dtype;
  if (!call_.arguments.at(0).written) return common;
  for (size_t i = 1; i < call_.arguments.size(); ++i) {
    if (!call_.arguments[i].value.as<artifact::TensorRef>()) continue;
    const bool was_read = read_[i];
    common = std::max(common, promoted({0, static_cast<int>(i)}));
    read_[i] = was_read;
  }
  return common;
}

Tensor Operation::computed(Key key) {
  const DType common = common_type();
  // Numbers, and tensors that stand for them, go to float32 without passing through a half type.
  const bool is_number = !argument(key).as<artifact::TensorRef>() || tensor(key).rank() == 0;
  return operand(key, is_number ? compute_type(common) : common).widened();
}

Tensor Operation::computed_or(Key key, double fallback) {
  return has(key) ? computed(key) : real_literal(graph_, fallback, compute_type(common_type()));
}

Expr Operation::size(Key key) { return simplified(get<Expr>(key)); }

Shape Operation::sizes(Key key) {
  if (argument(key).as<Expr>()) return {size(key)};
  Shape values;
  for (const Argument& item : get<Argument::List>(key)) {
    decline_unless(item.as<Expr>() != nullptr);
    values.push_back(simplified(*item.as<Expr>()));
  }
  return values;
}

int64_t Operation::integer(Key key) {
  const Expr value = size(key);
  decline_unless(value.as_constant().has_value());
  return value.constant_term();
}

std::vector<int64_t> Operation::integers(Key key) {
  std::vector<int64_t> values;
  for (const Expr& value : has(key) ? sizes(key) : Shape()) {
    decline_unless(value.as_constant().has_value());
    values.push_back(value.constant_term());
  }
  return values;
}

std::vector<int64_t> Operation::integers_or(Key key, size_t count, int64_t fallback) {
  std::vector<int64_t> values = integers(key);
  if (values.size() <= 1) values.assign(count, values.empty() ? fallback : int64_t{values[0]});
  decline_unless(values.size() == count);
  return values;
}

bool Operation::flag_or(Key key, bool fallback) {
  if (!has(key)) return fallback;
  const Expr& value = get<artifact::Condition>(key).value;
  decline_unless(value.as_constant().has_value());
  return value != 0;
}

std::optional<double> Operation::constant(Key key) {
  const Argument& given = argument(key);
  if (given.as<double>()) return *given.as<double>();
  if (given.as<Expr>() && given.as<Expr>()->as_constant()) return given.as<Expr>()->constant_term();
  return std::nullopt;
}

double Operation::real_or(Key key, double fallback) {
  const std::optional<double> value = has(key) ? constant(key) : fallback;
  decline_unless(value.has_value());
  return *value;
}

std::string Operation::text_or(Key key, std::string_view fallback) {
  return has(key) ? get<std::string>(key) : std::string(fallback);
}

int wrap_dim(int64_t dim, int rank) {
  decline_unless(dim >= -rank && dim < rank);
  return static_cast<int>(dim < 0 ? dim + rank : dim);
}

}  // namespace stoker::compiler
