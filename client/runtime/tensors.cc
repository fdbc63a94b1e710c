#include "client/runtime/tensors.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/scalar_tensor.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "artifact/file.h"
#include "artifact/pt2_archive.h"
#include "client/runtime/shards.h"

namespace stoker::client {
namespace {

using artifact::DType;
using TypePair = std::pair<DType, c10::ScalarType>;

constexpr TypePair kTypes[] = {
    {DType::kBool, c10::kBool},
    {DType::kUInt8, c10::kByte},
    {DType::kInt8, c10::kChar},
    {DType::kInt16, c10::kShort},
    {DType::kInt32, c10::kInt},
    {DType::kInt64, c10::kLong},
    {DType::kFloat16, c10::kHalf},
    {DType::kBFloat16, c10::kBFloat16},
    {DType::kFloat32, c10::kFloat},
    {DType::kFloat64, c10::kDouble},
    {DType::kUInt16, c10::kUInt16},
    {DType::kUInt32, c10::kUInt32},
    {DType::kUInt64, c10::kUInt64},
    {DType::kFloat8E4M3, c10::kFloat8_e4m3fn},
    {DType::kFloat8E5M2, c10::kFloat8_e5m2},
    {DType::kComplex64, c10::kComplexFloat},
    {DType::kComplex128, c10::kComplexDouble},
};

const TypePair* find_type(c10::ScalarType type) {
  const auto* found = std::ranges::find(kTypes, type, &TypePair::second);
  return found == std::end(kTypes) ? nullptr : found;
}

TensorMap map_tensors(const std::filesystem::path& path,
                      const std::shared_ptr<artifact::MappedFile>& file) {
  RawTensors raw_tensors;
  try {
    raw_tensors = parse_safetensors(file->bytes());
  } catch (const Error&) {
    rethrow_with(fmt::format("cannot read {} as safetensors", path.string()));
  }
  TensorMap tensors;
  for (const auto& [name, raw] : raw_tensors) {
    char* data = const_cast<char*>(raw.bytes.data());
    const bool aligned = reinterpret_cast<uintptr_t>(data) % size_of(raw.dtype) == 0;
    tensors[name] = aligned ? at::from_blob(
                                  data, raw.sizes, [file](void*) {},
                                  c10::TensorOptions(scalar_type_of(raw.dtype)))
                            : copy_to_tensor(raw);
  }
  return tensors;
}

TensorMap map_shards(const Shards& shards, const std::function<bool(const std::string&)>& wanted) {
  TensorMap tensors;
  for (const auto& [path, names] : shards) {
    if (std::ranges::none_of(names, wanted)) continue;
    TensorMap shard = read_safetensors(path);
    for (const std::string& name : names) {
      if (tensors.insert(shard.extract(name)).inserted) continue;
      throw Error(fmt::format("{} has no tensor \"{}\", but its checkpoint's index says so",
                              path.string(), name));
    }
  }
  // A message about missing weights shows a name that the checkpoint does have.
  if (tensors.empty() && !shards.empty()) tensors[shards.begin()->second.front()];
  return tensors;
}

artifact::Pt2Archive open_archive(const std::filesystem::path& path) {
  try {
    return artifact::Pt2Archive(path);
  } catch (const Error& error) {
    throw Error(fmt::format("{}\nOr save the weights alone, with safetensors.torch.save_model.",
                            error.what()));
  }
}

}  // namespace

c10::ScalarType scalar_type_of(DType dtype) {
  return std::ranges::find(kTypes, dtype, &TypePair::first)->second;
}

DType dtype_of(c10::ScalarType type) {
  if (const TypePair* known = find_type(type)) return known->first;
  throw Error(fmt::format("tensors of type {} are not supported", c10::toString(type)));
}

std::string describe(c10::ScalarType type, c10::IntArrayRef sizes) {
  const TypePair* known = find_type(type);
  return fmt::format("{}[{}]", known ? name_of(known->first) : c10::toString(type),
                     fmt::join(sizes, ", "));
}

Layout layout_of(const at::Tensor& tensor) {
  return {tensor.sizes().vec(), tensor.strides().vec(), tensor.storage_offset()};
}

Layout memory_of(const at::Tensor& tensor) {
  Layout memory = layout_of(tensor);
  for (int64_t& stride : memory.strides) stride *= tensor.element_size();
  memory.sizes.push_back(tensor.element_size());
  memory.strides.push_back(1);
  memory.offset = reinterpret_cast<intptr_t>(tensor.const_data_ptr());
  return memory;
}

at::Tensor on_host(const at::Tensor& tensor) {
  return tensor.cpu().resolve_conj().resolve_neg().contiguous();
}

std::string_view bytes_of(const at::Tensor& tensor) {
  return {static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes()};
}

at::Tensor tensor_at(void* data, c10::IntArrayRef sizes, c10::IntArrayRef strides,
                     c10::ScalarType type, c10::Device device) {
  // With a target device, PyTorch does not ask the driver where the pointer lies.
  return at::for_blob(data, sizes)
      .strides(strides)
      .options(c10::TensorOptions(device).dtype(type))
      .target_device(device)
      .make_tensor();
}

at::Tensor copy_to_tensor(const RawTensor& raw) {
  at::Tensor tensor = at::empty(raw.sizes, c10::TensorOptions(scalar_type_of(raw.dtype)));
  if (tensor.nbytes() != raw.bytes.size()) {
    throw Error(fmt::format("a stored {} has {} bytes", describe(tensor), raw.bytes.size()));
  }
  std::ranges::copy(raw.bytes, static_cast<char*>(tensor.data_ptr()));
  return tensor;
}

at::Tensor to_tensor(const Value& value) {
  if (const auto* tensor = std::get_if<at::Tensor>(&value)) return *tensor;
  if (const auto* flag = std::get_if<bool>(&value)) return at::scalar_tensor(*flag, c10::kBool);
  if (const auto* count = std::get_if<int64_t>(&value))
    return at::scalar_tensor(*count, c10::kLong);
  if (const auto* real = std::get_if<double>(&value)) return at::scalar_tensor(*real, c10::kDouble);
  return {};
}

Value to_number(const at::Tensor& tensor) {
  const c10::Scalar number = tensor.item();
  if (number.isBoolean()) return number.toBool();
  if (number.isIntegral(/*includeBool=*/false)) return number.toLong();
  return number.toDouble();
}

artifact::GivenInput to_given(const Value& value) {
  using artifact::Argument;
  if (const auto* tensor = std::get_if<at::Tensor>(&value); tensor && tensor->defined()) {
    return artifact::GivenTensor{dtype_of(tensor->scalar_type()), tensor->sizes().vec()};
  }
  if (const auto* flag = std::get_if<bool>(&value)) {
    return Argument{artifact::Condition{*flag ? 1 : 0}};
  }
  if (const auto* count = std::get_if<int64_t>(&value)) return Argument{artifact::Expr(*count)};
  if (const auto* real = std::get_if<double>(&value)) return Argument{*real};
  if (const auto* text = std::get_if<std::string>(&value)) return Argument{*text};
  return Argument{artifact::Marker::kNone};
}

std::optional<Value> constant_value(const artifact::Argument& argument) {
  if (argument.is_none()) return Value();
  if (const auto* real = argument.as<double>()) return *real;
  if (const auto* text = argument.as<std::string>()) return *text;
  if (const auto* expr = argument.as<artifact::Expr>()) {
    if (const std::optional<int64_t> count = expr->as_constant()) return *count;
  }
  if (const auto* flag = argument.as<artifact::Condition>()) {
    if (const std::optional<int64_t> truth = flag->value.as_constant()) return *truth != 0;
  }
  return std::nullopt;
}

TensorMap read_safetensors(const std::filesystem::path& path) {
  return map_tensors(path, std::make_shared<artifact::MappedFile>(path));
}

TensorMap read_weights(const std::filesystem::path& checkpoint,
                       const std::function<bool(const std::string&)>& wanted) {
  const std::filesystem::path path = checkpoint_in(checkpoint);
  if (const std::optional<Shards> shards = read_shard_index(path))
    return map_shards(*shards, wanted);
  const auto file = std::make_shared<artifact::MappedFile>(path);
  if (!file->bytes().starts_with("PK\3\4")) return map_tensors(path, file);

  const artifact::Pt2Archive archive = open_archive(path);
  std::map<artifact::StoredTensor, at::Tensor> distinct;
  TensorMap tensors;
  for (const auto& [name, stored] : archive.weights()) {
    if (!wanted(name)) continue;
    at::Tensor& tensor = distinct[stored];
    if (!tensor.defined()) {
      tensor = copy_to_tensor({stored.dtype, stored.sizes, archive.read_elements(stored)});
    }
    tensors[name] = tensor;
  }
  return tensors;
}

void write_tensors(const std::filesystem::path& path, const TensorMap& tensors) {
  std::vector<at::Tensor> owners;
  RawTensors raw;
  for (const auto& [name, tensor] : tensors) {
    const at::Tensor& host = owners.emplace_back(on_host(tensor));
    raw[name] = {dtype_of(host.scalar_type()), host.sizes().vec(), bytes_of(host)};
  }
  write_safetensors(path, raw);
}

void rethrow_with(std::string_view context) {
  const auto message = [&](const char* what) { return fmt::format("{}: {}", context, what); };
  try {
    throw;
  } catch (const InternalError&) {
    throw;
  } catch (const GuardError& error) {
    throw GuardError(message(error.what()));
  } catch (const UsageError& error) {
    throw UsageError(message(error.what()));
  } catch (const c10::Error& error) {
    throw Error(message(error.what_without_backtrace()));
  } catch (const std::exception& error) {
    throw Error(message(error.what()));
  }
}

}  // namespace stoker::client
