#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "compiler/graph/tensor.h"
#include "compiler/lowering/memory.h"

namespace stoker::compiler {

// Thrown by a rule that does not cover its call, which then runs in ATen.
struct Declined {};

inline void decline_unless(bool covered) {
  if (!covered) throw Declined();
}

// One ATen call, as a lowering rule sees it. Asking for an argument that is missing, or is of
// another kind, declines the call. So does leaving an argument unread: an overload or an option
// that a rule's author did not think of is never silently ignored.
class Operation {
 public:
  // An argument's name in the schema, or for a required one its position.
  using Key = std::variant<int, std::string_view>;

  Operation(const artifact::Call& call, const artifact::Program& program, const Memory& memory,
            TensorGraph& graph);

  TensorGraph& graph() const { return graph_; }
  Expr simplified(const Expr& expr) const;

  // What the export recorded.
  size_t result_count() const { return call_.results.size(); }
  artifact::TensorType result(size_t index = 0) const;
  Shape input_strides() const;
  Expr input_is_contiguous() const;
  Expr result_is_contiguous() const;
  // Whether the result is laid out as the input is.
  bool keeps_strides() const;

  // Given, and not None.
  bool has(Key key);
  void ignore(std::initializer_list<Key> keys);
  bool all_arguments_read() const;
  const artifact::Argument& argument(Key key);

  Tensor input() { return tensor(0); }
  Tensor tensor(Key key) { return to_tensor(argument(key)); }
  std::vector<std::optional<Tensor>> optional_tensors(Key key);
  Tensors tensors(Key key);

  // A tensor or a Python number, converted.
  Tensor operand(Key key, DType dtype);
  Tensor operand_or(Key key, DType dtype, double fallback);
  // The type that these operands promote to.
  DType promoted(std::initializer_list<Key> keys);
  // An operand of arithmetic, in the type that eager computes this call in.
  Tensor computed(Key key);
  Tensor computed_or(Key key, double fallback);

  Expr size(Key key);
  Shape sizes(Key key);
  int64_t integer(Key key);
  int64_t integer_or(Key key, int64_t fallback) { return has(key) ? integer(key) : fallback; }
  // Empty if not given. A lone int is a list of one.
  std::vector<int64_t> integers(Key key);
  // A list of one stands for `count` of the same.
  std::vector<int64_t> integers_or(Key key, size_t count, int64_t fallback);
  bool flag_or(Key key, bool fallback);
  // Nothing if it is a tensor, or only known at run time.
  std::optional<double> constant(Key key);
  double real_or(Key key, double fallback);
  std::string text_or(Key key, std::string_view fallback);

 private:
  const artifact::Argument* find(Key key);
  const artifact::Buffer& input_buffer() const;
  const artifact::Buffer& result_buffer(size_t index) const;
  Tensor to_tensor(const artifact::Argument& argument) const;
  DType common_type();

  template <class T>
  const T& get(Key key) {
    const T* value = argument(key).as<T>();
    decline_unless(value != nullptr);
    return *value;
  }

  const artifact::Call& call_;
  const artifact::Program& program_;
  const Memory& memory_;
  TensorGraph& graph_;
  std::vector<bool> read_;
};

// A dimension that may count from the end.
int wrap_dim(int64_t dim, int rank);

}  // namespace stoker::compiler
