#include "tests/artifact/sample_bundle.h"

#include <limits>

namespace stoker::artifact {
namespace {

constexpr BufferId kIds = 0;
constexpr BufferId kMask = 1;
constexpr BufferId kWeight = 2;
constexpr BufferId kNumber = 4;
constexpr BufferId kResult = 5;
constexpr SymbolId kFound = 3;

Buffer buffer_of(const TensorType& type) { return {type, contiguous_strides(type.shape)}; }
Argument tensor(BufferId id) { return {TensorRef{id, {}}}; }

Call call_with_every_argument(const Expr& seq) {
  const Argument::List values = {{Marker::kNone},
                                 {Marker::kChannelsLast},
                                 {Condition{less(seq, 9)}},
                                 {ceil_div(seq, 2)},
                                 {-std::numeric_limits<double>::infinity()},
                                 {std::string("a \"string\"\n")},
                                 {DType::kBFloat16},
                                 {TensorRef{kWeight, View{{2}, {3}, 1}}}};
  return {.kind = Call::Kind::kLibrary,
          .op = "sample.everything.default",
          .arguments = {{"self", tensor(kMask), true}, {"values", {values}}},
          .results = {Ignored{}, BufferResult{kNumber}, SymbolResult{kFound}}};
}

Variant variant_for(const Expr& batch) {
  const Expr seq = Expr::symbol(1);
  const Expr count = Expr::symbol(2);
  const TensorType ids{DType::kInt64, {batch, seq}};
  const TensorType mask{DType::kBool, {batch, 2 * seq + 1}};
  const TensorType weight{DType::kFloat32, {2, 3}};
  const TensorType constant{DType::kInt16, {2}};

  Variant variant{.graph_hash = Digest::of("graph"),
                  .specialized = batch.as_constant().has_value(),
                  .origins = {{"sample.everything.default", "model.py:3"}, {"cond", ""}}};
  variant.signature = {.symbols = {{"batch", 1, 64}, {"seq", 1, 512}, {"count", 0}, {"u0", 0}},
                       .inputs = {{"ids", ids},
                                  {"mask", mask},
                                  {"count", Argument{count}},
                                  {"scale", Argument{0.5}}},
                       .guards = {equal(mod(seq, count), 0)},
                       .weights = {{{"embed.weight", "head.weight"}, weight}},
                       .constants = {{constant, std::string("\1\0\2\0", 4)}},
                       .parameter_names = {"ids", "mask", "count", "scale"},
                       .input_structure = "[1, {}]",
                       .output_structure = "[1, null]"};

  const Program arm{.parameter_count = 1, .buffers = {buffer_of(ids)}, .outputs = {tensor(0)}};
  variant.graph = {
      .parameter_count = 4,
      .buffers = {buffer_of(ids), buffer_of(mask), buffer_of(weight), buffer_of(constant),
                  buffer_of({DType::kFloat64, {}}), buffer_of(ids)},
      .steps = {call_with_every_argument(seq), Check{less(Expr::symbol(kFound), seq), 0},
                Branch{tensor(kNumber), {{kIds, {}}}, {arm, arm}, {BufferResult{kResult}}, 1}},
      .outputs = {tensor(kResult), {FloatRef{kNumber}}}};

  const KernelChoice general{
      .blocks = ceil_div(batch * seq, 256),
      .threads = 256,
      .arguments = {PointerArgument{kResult, PointerArgument::Access::kUpdate},
                    IntegerArgument{seq, 8}, ErrorWordArgument{}}};
  KernelChoice aligned = general;
  aligned.guard = equal(mod(seq, 4), 0);
  aligned.kernel = 1;
  variant.plan = variant.graph;
  variant.plan.buffers[kMask].mutated = true;
  variant.plan.steps.emplace_back(Launch{{aligned, general}, {0, 1}});
  return variant;
}

}  // namespace

Bundle sample_bundle() {
  const Architecture ampere{80};
  const Architecture hopper{90, 'a'};
  return {.target = "//models:encoder",
          .cuda_version = 13000,
          .architectures = {ampere, hopper},
          .ptx_architecture = ampere,
          .kernels = {{"add_0", "source 0", {{ampere, "cubin 0"}, {hopper, "cubin 1"}}, "ptx"},
                      {"add_1", "source 1", {{ampere, "cubin 2"}, {hopper, "cubin 3"}}, "ptx"}},
          .variants = {variant_for(8), variant_for(Expr::symbol(0))}};
}

}  // namespace stoker::artifact
