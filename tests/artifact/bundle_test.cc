#include "artifact/bundle.h"

#include <bit>
#include <cstring>
#include <limits>

#include "artifact/blob_pack.h"
#include "artifact/program_codec.h"
#include "tests/artifact/refusal.h"
#include "tests/artifact/sample_bundle.h"

namespace stoker::artifact {
namespace {

constexpr size_t kVersionOffset = 8;
constexpr size_t kManifestSizeOffset = 48;

std::string problem(const std::string& bytes) {
  return refusal([&] { decode_bundle(bytes); });
}

std::string replaced(std::string text, const std::string& old, const std::string& fresh) {
  return text.replace(text.find(old), old.size(), fresh);
}

// The example in docs/bundle-format.md. A change to it needs a new version of the format.
const std::string kProgram =
    R"([1,[[["float32",["s0",3]],[3,1],false],[["float32",["s0",3]],[3,1],false]],)"
    R"([["call",["fallback","aten.mul.Scalar",[["self",["tensor",[0,null]],false],)"
    R"(["other",["float","0.5"],false]],[["buffer",1]],0]]],[["tensor",[1,null]]],0])";

TEST(ProgramCodecTest, WritesTheDocumentedText) {
  const Buffer buffer{{DType::kFloat32, {Expr::symbol(0), 3}}, {3, 1}};
  const Call call{.op = "aten.mul.Scalar",
                  .arguments = {{"self", {TensorRef{0, {}}}}, {"other", {0.5}}},
                  .results = {BufferResult{1}}};
  const Program program{1, {buffer, buffer}, {call}, {{TensorRef{1, {}}}}};
  EXPECT_EQ(encode_program(program), kProgram);
  EXPECT_TRUE(decode_program(kProgram) == program);
}

TEST(ProgramCodecTest, KeepsTheBitsOfNumbers) {
  using Limits = std::numeric_limits<double>;
  for (const double number : {0.1, -0.0, 1e23, Limits::denorm_min(), Limits::max(),
                              Limits::infinity(), Limits::quiet_NaN()}) {
    const Program read = decode_program(encode_program({.outputs = {{number}}}));
    EXPECT_EQ(std::bit_cast<uint64_t>(*read.outputs[0].as<double>()),
              std::bit_cast<uint64_t>(number));
  }
  const Program lowest{.outputs = {{Expr(std::numeric_limits<int64_t>::min())}}};
  EXPECT_TRUE(decode_program(encode_program(lowest)) == lowest);
}

TEST(ProgramCodecTest, RefusesTextThatItWouldMisread) {
  const std::pair<const char*, const char*> changes[] = {
      {R"(["buffer",1])", R"(["buffer",4294967297])"},
      {R"(["buffer",1])", R"(["buffer",true])"},
      {R"(["buffer",1])", R"(["buffer",1,2])"},
      {"[3,1]", "[3,18446744073709551615]"},
      {"[3,1]", "[3,1.5]"},
      {"[3,1]", "null"},
      {"[0,null]", "[0,null,7]"},
      {"0.5", "0.5x"},
      {"float32", "float33"},
      {"fallback", "other"},
  };
  for (const auto& [old, fresh] : changes) {
    EXPECT_THROW(decode_program(replaced(kProgram, old, fresh)), Error) << fresh;
  }
  EXPECT_THROW(decode_program(kProgram + std::string("\0more", 5)), Error);
  EXPECT_THAT(refusal([] { decode_program(std::string(257, '[')); }), HasSubstr("256 levels"));
}

TEST(ProgramCodecTest, WritesNothingThatItCannotRead) {
  Expr deep = Expr::symbol(0);
  for (SymbolId id = 1; id < 600; ++id) deep = max(deep, Expr::symbol(id));
  EXPECT_THAT(refusal([&] { encode_program({.outputs = {{deep}}}); }), HasSubstr("500 levels"));
  const Expr lowest = Expr::symbol(0) + std::numeric_limits<int64_t>::min();
  EXPECT_THAT(refusal([&] { encode_program({.outputs = {{lowest}}}); }), HasSubstr("64 bits"));
}

TEST(BundleTest, ReadsWhatItWroteAndWritesItAlike) {
  const std::string bytes = encode_bundle(sample_bundle());
  EXPECT_TRUE(decode_bundle(bytes) == sample_bundle());
  EXPECT_EQ(encode_bundle(decode_bundle(bytes)), bytes);
  EXPECT_TRUE(bytes.starts_with(std::string("\x89STK\r\n\x1a\n\1\0\0\0", 12)));
}

TEST(BundleTest, RefusesAFileCutAtAnyByte) {
  const std::string bytes = encode_bundle(sample_bundle());
  for (size_t size = 1; size < bytes.size(); ++size) {
    ASSERT_THAT(problem(bytes.substr(0, size)), HasSubstr("cut short")) << size;
  }
  EXPECT_THAT(problem(""), HasSubstr("it is empty"));
  EXPECT_THAT(problem(bytes + '\0'), HasSubstr("goes on after its end"));
}

TEST(BundleTest, NoFlippedBitChangesTheModel) {
  const Bundle bundle = sample_bundle();
  const std::string bytes = encode_bundle(bundle);
  size_t refused = 0;
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] = static_cast<char>(damaged[at] ^ (1 << (at % 8)));
    try {
      // A zstd frame has a few bits that do not matter.
      ASSERT_TRUE(decode_bundle(damaged) == bundle) << at;
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, bytes.size() * 99 / 100);
}

TEST(BundleTest, SaysWhatElseAFileIs) {
  std::string bytes = encode_bundle(sample_bundle());
  EXPECT_THAT(problem(replaced(bytes, "\r\n", "\n")), HasSubstr("copied as text"));
  EXPECT_THAT(problem("version https://git-lfs.github.com/spec/v1"), HasSubstr("git lfs pull"));
  bytes[kVersionOffset] = 2;
  EXPECT_EQ(problem(bytes),
            "the bundle has bundle format 2, but this Stoker reads format 1. Upgrade Stoker.");
}

TEST(BundleTest, RefusesTooMuchBeforeItUnpacksIt) {
  std::string bytes = encode_bundle(sample_bundle());
  BlobPack pack = decode_pack(bytes);
  std::memcpy(&bytes[kManifestSizeOffset], &kMaxBundleContents, sizeof kMaxBundleContents);
  EXPECT_THAT(problem(bytes), HasSubstr("more than 16 GiB"));

  const std::string blob(8 << 20, 'x');
  const Digest digest = Digest::of(blob);
  pack.blobs[digest] = blob;
  std::string names;
  for (int i = 0; i < 2048; ++i) names += '"' + digest.hex() + "\",";
  pack.manifest = replaced(pack.manifest, R"("constants":[)", R"("constants":[)" + names);
  EXPECT_THAT(problem(encode_pack(pack)), HasSubstr("more than 16 GiB"));
}

template <class T>
T& step(Variant& variant) {
  return std::get<T>(*std::ranges::find_if(
      variant.plan.steps, [](const Step& s) { return std::holds_alternative<T>(s); }));
}

TEST(BundleTest, RefusesAVariantThatContradictsItself) {
  const std::pair<void (*)(Variant&), const char*> cases[] = {
      {[](Variant& v) { v.plan.outputs[0] = {TensorRef{6, {}}}; }, "buffer does not exist"},
      {[](Variant& v) { v.plan.outputs[0] = {Expr::symbol(4)}; }, "symbol does not exist"},
      {[](Variant& v) { v.plan.outputs[0] = {TensorRef{0, View{{1}, {}, 0}}}; }, "wrong strides"},
      {[](Variant& v) { v.plan.outputs.pop_back(); }, "wrong outputs"},
      {[](Variant& v) { v.plan.buffers[1].type.dtype = DType::kInt32; }, "wrong type"},
      {[](Variant& v) { v.plan.buffers[5].type.shape[0] = -1; }, "negative size"},
      {[](Variant& v) { v.origins.pop_back(); }, "node does not exist"},
      {[](Variant& v) { step<Launch>(v).choices[0].kernel = 2; }, "kernel does not exist"},
      {[](Variant& v) { step<Launch>(v).choices.pop_back(); }, "no general kernel"},
      {[](Variant& v) { step<Branch>(v).arms.pop_back(); }, "two arms"},
      {[](Variant& v) { step<Branch>(v).operands[0].buffer = 1; }, "wrong parameters"},
      {[](Variant& v) { v.signature.constants[0].bytes += 'x'; }, "wrong size"},
      {[](Variant& v) { v.signature.constants[0].type.shape = {-1, -2}; }, "wrong size"},
      {[](Variant& v) { v.signature.guards = {less(Expr::symbol(3), 1)}; }, "no input fixes"},
      {[](Variant& v) { v.signature.weights[0].names = {"other"}; }, "different inputs or weights"},
      {[](Variant& v) { v.specialized = true; }, "holds no model"},
  };
  for (const auto& [damage, message] : cases) {
    Bundle bundle = sample_bundle();
    damage(bundle.variants[1]);
    EXPECT_THAT(problem(encode_bundle(bundle)), HasSubstr(message));
  }
  Bundle bundle = sample_bundle();
  bundle.kernels[0].name = "../add";
  EXPECT_THAT(problem(encode_bundle(bundle)), HasSubstr("name is malformed"));
}

}  // namespace
}  // namespace stoker::artifact
