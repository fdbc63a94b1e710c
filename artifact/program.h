#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "artifact/dtype.h"
#include "artifact/expr.h"

// A program is a list of steps over numbered buffers. A bundle holds two for each variant:
//
//  - The *graph* is the model as it was captured. Every step calls ATen, and views, aliasing and
//    mutation are as eager has them. It is what the graph hash covers, what the compiler starts
//    from, and what `stoker verify` runs as the reference.
//  - The *plan* is what the compiler made of it. Every buffer has its own memory and a known
//    layout, and most steps launch our kernels.
//
// Programs hold no names and no source locations, so they can be shared through a cache.
namespace stoker::artifact {

using BufferId = int;
// Numbers the steps of a graph in order, those inside branches included.
using NodeId = int;

struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape;

  bool operator==(const TensorType&) const = default;
};

struct Buffer {
  TensorType type;
  // In a plan: dense, and binding. The runtime copies an input or a call's result that has other
  // strides, or does not start at a multiple of 16 bytes. In a graph: what the export recorded.
  Shape strides;
  // A parameter that the plan writes: a mutated input, or state.
  bool mutated = false;

  bool operator==(const Buffer&) const = default;
};

// A window on a buffer, as for `as_strided`. The offset counts from the buffer's first element.
struct View {
  Shape shape;
  Shape strides;
  Expr offset;

  bool operator==(const View&) const = default;
};

struct TensorRef {
  BufferId buffer = 0;
  std::optional<View> view;  // the whole buffer if absent

  bool operator==(const TensorRef&) const = default;
};

// A Python float that is only known at run time, and is kept in a buffer of rank 0.
struct FloatRef {
  BufferId buffer = 0;

  bool operator==(const FloatRef&) const = default;
};

// A Python bool.
struct Condition {
  Expr value;

  bool operator==(const Condition&) const = default;
};

enum class Marker : uint8_t {
  kNone,
  kModelDevice,  // any device that the graph names means the one that the model runs on
  kStridedLayout,
  kContiguousFormat,
  kChannelsLast,
  kChannelsLast3d,
  kPreserveFormat,
};

// What an ATen operator can be given. An `Expr` is a Python int.
struct Argument {
  using List = std::vector<Argument>;
  std::variant<Marker, Condition, Expr, double, std::string, DType, TensorRef, FloatRef, List>
      value;

  template <class T>
  const T* as() const {
    return std::get_if<T>(&value);
  }
  bool is_none() const { return as<Marker>() && *as<Marker>() == Marker::kNone; }
  bool operator==(const Argument&) const = default;
};

struct NamedArgument {
  std::string name;  // as in the operator's schema
  Argument value;
  // The compiler knows that the operator writes it. A plan whose operator writes any other
  // argument must be refused.
  bool written = false;

  bool operator==(const NamedArgument&) const = default;
};

struct Ignored {
  bool operator==(const Ignored&) const = default;
};
// Becomes the buffer. A size of it that is a symbol with no value yet gets its value here, as
// after `nonzero`. A number becomes a tensor of rank 0.
struct BufferResult {
  BufferId buffer = 0;

  bool operator==(const BufferResult&) const = default;
};
// An int or a bool that gives a symbol its value, as after `item`.
struct SymbolResult {
  SymbolId symbol = 0;

  bool operator==(const SymbolResult&) const = default;
};
using Result = std::variant<Ignored, BufferResult, SymbolResult>;

// A call through PyTorch's dispatcher.
struct Call {
  enum class Kind : uint8_t {
    kFallback,
    kLibrary,  // a matrix product, a convolution or attention
    kCopy,     // "aten.copy_.default", added by the compiler
  };

  Kind kind = Kind::kFallback;
  std::string op;                        // "namespace.name.overload", such as "aten.relu.default"
  std::vector<NamedArgument> arguments;  // those left out take the schema's defaults
  std::vector<Result> results;           // lists are flattened
  NodeId node = 0;

  bool operator==(const Call&) const = default;
};

// The address of a buffer's first element.
struct PointerArgument {
  enum class Access : uint8_t {
    kRead,
    kFill,    // every element is written
    kUpdate,  // some are, in place
  };

  BufferId buffer = 0;
  Access access = Access::kRead;

  bool operator==(const PointerArgument&) const = default;
};
struct IntegerArgument {
  Expr value;
  int size = 4;  // in bytes: 4 or 8

  bool operator==(const IntegerArgument&) const = default;
};
// The address of an `unsigned` that is zero until the kernel stores a `KernelFault` in it.
struct ErrorWordArgument {
  bool operator==(const ErrorWordArgument&) const = default;
};
using KernelArgument = std::variant<PointerArgument, IntegerArgument, ErrorWordArgument>;

enum class KernelFault : unsigned { kIndexOutOfRange = 1, kDivisionByZero = 2 };

struct KernelChoice {
  Expr guard = 1;  // a specialisation guard
  int kernel = 0;  // into the bundle's kernels
  Expr blocks;     // along x; nothing is launched for 0
  int threads = 0;
  std::vector<KernelArgument> arguments;

  bool operator==(const KernelChoice&) const = default;
};

// Once its launch has run, `place` holds what the graph's step left in `graph_buffer`. That is how
// a wrong result is traced to a kernel.
struct Witness {
  BufferId graph_buffer = 0;
  TensorRef place;

  bool operator==(const Witness&) const = default;
};

// Runs the first choice whose guard holds. The last is the general one, and always does.
struct Launch {
  std::vector<KernelChoice> choices;
  std::vector<NodeId> nodes;  // what was fused into it
  // For reports: what the kernel loads and stores, and the same if it met each element once.
  Expr bytes_moved;
  Expr least_bytes;
  std::vector<Witness> witnesses;

  bool operator==(const Launch&) const = default;
};

// A condition on sizes that depend on data, so that no guard could test it before the call.
struct Check {
  Expr condition;
  NodeId node = 0;

  bool operator==(const Check&) const = default;
};

struct Program;

// `torch.cond`. The chosen arm gets the operands as its parameters, and shares the symbols.
struct Branch {
  Argument predicate;               // a `Condition`, or a tensor with one element
  std::vector<TensorRef> operands;  // never written
  std::vector<Program> arms;        // if true, if false
  std::vector<Result> results;
  NodeId node = 0;

  bool operator==(const Branch&) const = default;
};

using Step = std::variant<Call, Launch, Check, Branch>;

// A buffer that is neither a parameter nor a result is allocated when a step first names it.
struct Program {
  int parameter_count = 0;  // the first buffers; `Signature` says what they are
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<Argument> outputs;  // flattened
  // In a plan: the first steps depend on no input, state or symbol, and later steps only read what
  // they make. A runtime that owns its weights runs them once, at load.
  int setup_steps = 0;

  bool operator==(const Program&) const = default;
};

// Visits every buffer that an argument or a step names, results included, arms' insides not.
void for_each_buffer(const Argument& argument, const std::function<void(BufferId)>& visit);
void for_each_buffer(const Step& step, const std::function<void(BufferId)>& visit);

// Replaces each of those buffers with the one that `rename` gives for it.
void rename_buffers(Argument& argument, const std::function<BufferId(BufferId)>& rename);
void rename_buffers(Step& step, const std::function<BufferId(BufferId)>& rename);

// Visit every step in order, those inside branches included.
void for_each_step(const Program& program, const std::function<void(const Step&)>& visit);
void for_each_step(Program& program, const std::function<void(Step&)>& visit);

void for_each_expr(Argument& argument, const std::function<void(Expr&)>& visit);
void for_each_expr(Program& program, const std::function<void(Expr&)>& visit);

}  // namespace stoker::artifact
