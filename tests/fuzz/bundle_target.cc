#include "artifact/blob_pack.h"
#include "artifact/error.h"
#include "artifact/file.h"
#include "artifact/guards.h"
#include "tests/artifact/sample_bundle.h"
#include "tests/fuzz/target.h"

namespace stoker::fuzz {
namespace {

using artifact::Argument;
using artifact::Digest;
using artifact::Expr;

std::vector<std::string> seeds() {
  artifact::Bundle single = artifact::sample_bundle();
  single.variants.erase(single.variants.begin());
  return {encode_bundle(artifact::sample_bundle()), encode_bundle(single)};
}

// Changes a signature or a program, and has the manifest name the result.
void change_blob(artifact::BlobPack& pack, Mutator& mutator) {
  std::vector<Digest> programs;
  for (const auto& [digest, blob] : pack.blobs) {
    if (blob.starts_with('[')) programs.push_back(digest);
  }
  if (programs.empty()) return;
  const Digest old = programs[mutator.below(programs.size())];
  const std::string blob = mutator.json(pack.blobs.extract(old).mapped());
  const Digest fresh = Digest::of(blob);
  pack.blobs[fresh] = blob;
  for (size_t at = 0; (at = pack.manifest.find(old.hex(), at)) != std::string::npos; ++at) {
    pack.manifest.replace(at, old.hex().size(), fresh.hex());
  }
}

std::string mutate(const std::string& input, Mutator& mutator) {
  if (mutator.one_in(16)) return mutator.bytes(input);
  artifact::BlobPack pack;
  try {
    pack = artifact::decode_pack(input);
  } catch (const Error&) {
    return mutator.bytes(input);
  }
  if (mutator.one_in(4)) {
    pack.manifest = mutator.json(pack.manifest);
  } else {
    change_blob(pack, mutator);
  }
  return encode_pack(pack);
}

// The call in which every symbol is `value`.
std::vector<artifact::GivenInput> call_for(const artifact::Signature& signature, int64_t value) {
  const std::vector<int64_t> symbols(signature.symbols.size(), value);
  std::vector<artifact::GivenInput> given;
  for (const artifact::Input& input : signature.inputs) {
    if (const auto* type = std::get_if<artifact::TensorType>(&input.expected)) {
      artifact::GivenTensor tensor{type->dtype, {}};
      for (const Expr& size : type->shape) tensor.sizes.push_back(size.evaluate(symbols));
      given.emplace_back(tensor);
    } else {
      const auto& scalar = std::get<Argument>(input.expected);
      given.emplace_back(scalar.as<Expr>() ? Argument{Expr(scalar.as<Expr>()->evaluate(symbols))}
                                           : scalar);
    }
  }
  return given;
}

void try_call(const artifact::Bundle& bundle, const std::vector<artifact::GivenInput>& given) {
  try {
    const artifact::Selection selection = select_variant(bundle, "model", given);
    const artifact::Signature& signature = bundle.variants.at(selection.variant).signature;
    for (const Expr& guard : signature.guards) {
      ensure(!guard.any_symbol([&](artifact::SymbolId id) { return !selection.bound.at(id); }) &&
                 guard.evaluate(selection.symbols) != 0,
             "a call was accepted outside a guard");
    }
  } catch (const GuardError&) {
    return;
  } catch (const Error& error) {
    throw InternalError(std::string("a guard failed to run: ") + error.what());
  }
}

void read(const std::filesystem::path& input) {
  const artifact::Bundle bundle = artifact::decode_bundle(artifact::read_file(input));
  for (const artifact::Variant& variant : bundle.variants) {
    for (const int64_t value : {0, 1, 8, 600}) try_call(bundle, call_for(variant.signature, value));
  }
  try_call(bundle, {});
}

}  // namespace

Target bundle_target() { return {"bundle", seeds, mutate, read}; }

}  // namespace stoker::fuzz
