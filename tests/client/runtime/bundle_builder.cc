#include "tests/client/runtime/bundle_builder.h"

#include <dlfcn.h>
#include <nvrtc.h>

#include <array>
#include <stdexcept>

namespace stoker::client {
namespace {

constexpr artifact::Architecture kArchitecture{.number = 80};
constexpr int kThreads = 32;

void* nvrtc_symbol(const char* name) {
  static void* const library = [] {
    dlopen("libnvrtc-builtins.so", RTLD_NOW);
    return dlopen("libnvrtc.so", RTLD_NOW);
  }();
  if (library == nullptr) throw std::runtime_error(dlerror());
  return dlsym(library, name);
}

#define NVRTC(function) reinterpret_cast<decltype(&(function))>(nvrtc_symbol(#function))

std::string compile(const std::string& source) {
  nvrtcProgram program = nullptr;
  NVRTC(nvrtcCreateProgram)(&program, source.c_str(), "k.cu", 0, nullptr, nullptr);
  const std::array options = {"-arch=sm_80", "--fmad=false", "--no-cache", "--minimal"};
  if (NVRTC(nvrtcCompileProgram)(program, options.size(), options.data()) != NVRTC_SUCCESS) {
    throw std::runtime_error("NVRTC refuses " + source);
  }
  size_t size = 0;
  NVRTC(nvrtcGetCUBINSize)(program, &size);
  std::string cubin(size, '\0');
  NVRTC(nvrtcGetCUBIN)(program, cubin.data());
  NVRTC(nvrtcDestroyProgram)(&program);
  return cubin;
}

}  // namespace

BundleBuilder::BundleBuilder()
    : bundle_{.cuda_version = 13000, .architectures = {kArchitecture}, .variants = {{}}} {}

Expr BundleBuilder::symbol(std::string name, int64_t min, int64_t max) {
  std::vector<artifact::Symbol>& symbols = variant().signature.symbols;
  symbols.push_back({std::move(name), min, max});
  return Expr::symbol(static_cast<int>(symbols.size()) - 1);
}

BufferId BundleBuilder::input(std::string name, const TensorType& type, bool mutated) {
  variant().signature.inputs.push_back({std::move(name), type});
  return parameter(type, mutated);
}

void BundleBuilder::scalar_input(std::string name, Argument expected) {
  variant().signature.inputs.push_back({std::move(name), std::move(expected)});
}

BufferId BundleBuilder::weight(std::vector<std::string> names, const TensorType& type,
                               bool mutated) {
  variant().signature.weights.push_back({std::move(names), type});
  return parameter(type, mutated);
}

BufferId BundleBuilder::constant(const std::vector<float>& values, bool mutated) {
  const TensorType type = floats({std::ssize(values)});
  variant().signature.constants.push_back(
      {type, {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)}});
  return parameter(type, mutated);
}

BufferId BundleBuilder::buffer(const TensorType& type) {
  std::vector<artifact::Buffer>& buffers = variant().plan.buffers;
  buffers.push_back({type, artifact::contiguous_strides(type.shape)});
  return static_cast<BufferId>(buffers.size()) - 1;
}

BufferId BundleBuilder::parameter(const TensorType& type, bool mutated) {
  const BufferId id = buffer(type);
  variant().plan.buffers[id].mutated = mutated;
  ++variant().plan.parameter_count;
  return id;
}

artifact::NodeId BundleBuilder::node(std::string op) {
  std::vector<artifact::Origin>& origins = variant().origins;
  origins.push_back({std::move(op), "model.py:" + std::to_string(origins.size() + 1)});
  return static_cast<artifact::NodeId>(origins.size()) - 1;
}

void BundleBuilder::call(std::string op, std::vector<artifact::NamedArgument> arguments,
                         std::vector<artifact::Result> results) {
  variant().plan.steps.emplace_back(artifact::Call{.op = op,
                                                   .arguments = std::move(arguments),
                                                   .results = std::move(results),
                                                   .node = node(op)});
}

BufferId BundleBuilder::call(std::string op, std::vector<artifact::NamedArgument> arguments,
                             const TensorType& result) {
  const BufferId id = buffer(result);
  call(std::move(op), std::move(arguments), {artifact::BufferResult{id}});
  return id;
}

BufferId BundleBuilder::library(std::string op, std::vector<artifact::NamedArgument> arguments,
                                const TensorType& result) {
  const BufferId id = call(std::move(op), std::move(arguments), result);
  std::get<artifact::Call>(variant().plan.steps.back()).kind = artifact::Call::Kind::kLibrary;
  return id;
}

artifact::KernelChoice BundleBuilder::kernel(const std::string& parameters, const std::string& body,
                                             std::vector<artifact::KernelArgument> arguments,
                                             const Expr& count) {
  const std::string source = "extern \"C\" __global__ void k(" + parameters +
                             ", int count) {\n"
                             "  const int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
                             "  if (i >= count) return;\n  " +
                             body + "\n}\n";
  bundle_.kernels.push_back({"k", source, {{kArchitecture, compile(source)}}});
  arguments.emplace_back(artifact::IntegerArgument{count});
  return {.kernel = static_cast<int>(bundle_.kernels.size()) - 1,
          .blocks = ceil_div(count, kThreads),
          .threads = kThreads,
          .arguments = std::move(arguments)};
}

void BundleBuilder::launch(std::string op, std::vector<artifact::KernelChoice> choices) {
  variant().plan.steps.emplace_back(artifact::Launch{std::move(choices), {node(std::move(op))}});
}

void BundleBuilder::check(Expr condition) {
  variant().plan.steps.emplace_back(
      artifact::Check{std::move(condition), node("aten._assert_scalar.default")});
}

void BundleBuilder::branch(artifact::Branch branch) {
  branch.node = node("cond");
  variant().plan.steps.emplace_back(std::move(branch));
}

artifact::Bundle BundleBuilder::finish(std::vector<Argument> outputs) const {
  artifact::Bundle bundle = bundle_;
  artifact::Variant& only = bundle.variants.front();
  only.plan.outputs = std::move(outputs);
  only.graph = only.plan;
  only.graph.setup_steps = 0;
  std::erase_if(only.graph.steps, [](const artifact::Step& step) {
    return std::holds_alternative<artifact::Launch>(step);
  });
  return bundle;
}

}  // namespace stoker::client
