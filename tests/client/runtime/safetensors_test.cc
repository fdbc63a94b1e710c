#include "client/runtime/safetensors.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "artifact/error.h"
#include "artifact/file.h"

namespace stoker::client {
namespace {

using artifact::DType;
using testing::HasSubstr;

const RawTensors kTensors = {{"a", {DType::kUInt8, {3}, "xyz"}},
                             {"empty", {DType::kFloat16, {0, 3}, ""}},
                             {"scalar", {DType::kInt64, {}, "12345678"}}};

std::string written(const RawTensors& tensors) {
  const std::string path = testing::TempDir() + "t.safetensors";
  write_safetensors(path, tensors);
  return artifact::read_file(path);
}

std::string problem(const std::string& header, const std::string& data) {
  const uint64_t size = header.size();
  try {
    parse_safetensors(std::string(reinterpret_cast<const char*>(&size), 8) + header + data);
  } catch (const Error& error) {
    return error.what();
  }
  return "none";
}

std::string entry(const std::string& name, const std::string& shape, const std::string& offsets,
                  const std::string& dtype = "U8") {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" +
         offsets + "}";
}

TEST(SafetensorsTest, ReadsWhatItWroteAndAlignsIt) {
  const std::string file = written(kTensors);
  const RawTensors read = parse_safetensors(file);
  EXPECT_EQ(read, kTensors);
  EXPECT_EQ((read.at("scalar").bytes.data() - file.data()) % 8, 0);
  EXPECT_TRUE(parse_safetensors(written({})).empty());
}

TEST(SafetensorsTest, RefusesAFileCutAtAnyByte) {
  const std::string file = written(kTensors);
  for (size_t size = 0; size < file.size(); ++size) {
    EXPECT_THROW(parse_safetensors(file.substr(0, size)), Error) << size;
  }
  EXPECT_THROW(parse_safetensors(file + '\0'), Error);
}

TEST(SafetensorsTest, RefusesHeadersThatLie) {
  const std::string a = entry("a", "[2]", "[0,2]");
  EXPECT_EQ(problem("{" + a + R"(,"__metadata__":{"format":"pt"}})", "xy"), "none");
  EXPECT_THAT(problem("{" + a + "," + a + "}", "xy"), HasSubstr("lists \"a\" twice"));
  EXPECT_THAT(problem("{" + a + "," + entry("b", "[2]", "[1,3]") + "}", "xyz"),
              HasSubstr("overlap"));
  EXPECT_THAT(problem("{" + entry("a", "[2]", "[1,3]") + "}", "xyz"), HasSubstr("gap"));
  EXPECT_THAT(problem("{" + entry("a", "[3]", "[0,2]") + "}", "xy"), HasSubstr("do not span"));
  EXPECT_THAT(problem("{" + entry("a", "[-2]", "[0,2]") + "}", "xy"), HasSubstr("\"shape\""));
  EXPECT_THAT(problem("{" + entry("a", "[4294967296,4294967296]", "[0,0]") + "}", ""),
              HasSubstr("impossibly large"));
  EXPECT_THAT(problem("{" + entry("a", "[2]", "[0,2]", "F4") + "}", "xy"),
              HasSubstr("unsupported type \"F4\""));
  EXPECT_THAT(problem(R"({"a":1})", ""), HasSubstr("\"dtype\""));
  EXPECT_THAT(problem(R"({"a":)" + std::string(100000, '['), ""), HasSubstr("nested too deeply"));
  EXPECT_THAT(problem("{" + entry("a", R"([2],"shape":[1,2])", "[0,2]") + "}", "xy"),
              HasSubstr("lists \"shape\" twice"));
  EXPECT_THAT(problem(std::string("{}\0x", 4), ""), HasSubstr("not valid JSON"));
}

TEST(SafetensorsTest, LimitsTheHeaderAndTheRank) {
  std::string shape = "[1";
  for (int axis = 1; axis < 64; ++axis) shape += ",1";
  EXPECT_EQ(problem("{" + entry("a", shape + "]", "[0,1]") + "}", "x"), "none");
  EXPECT_THAT(problem("{" + entry("a", shape + ",1]", "[0,1]") + "}", "x"), HasSubstr("\"shape\""));
  EXPECT_THAT([] { parse_safetensors(std::string("\0\0\0\6\0\0\0\0{}", 10)); },
              testing::ThrowsMessage<Error>(HasSubstr("larger than 100 MB")));
}

}  // namespace
}  // namespace stoker::client
