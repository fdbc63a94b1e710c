#include "client/runtime/shards.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "artifact/file.h"
#include "tests/client/runtime/message_of.h"

namespace stoker::client {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

TEST(ShardsTest, AFolderStandsForItsOneCheckpoint) {
  const fs::path folder = testing::TempDir() + "checkpoint";
  fs::create_directory(folder);
  const auto problem = [&] { return message_of([&] { checkpoint_in(folder); }); };
  EXPECT_THAT(problem(), HasSubstr("has no .safetensors file"));
  artifact::write_file(folder / "a.safetensors", "");
  EXPECT_EQ(checkpoint_in(folder), folder / "a.safetensors");
  artifact::write_file(folder / "b.safetensors", "");
  EXPECT_THAT(problem(), HasSubstr("several checkpoints: a.safetensors, b.safetensors"));
  artifact::write_file(folder / "model.safetensors.index.json", "");
  EXPECT_EQ(checkpoint_in(folder), folder / "model.safetensors.index.json");
  EXPECT_EQ(checkpoint_in(folder / "b.safetensors"), folder / "b.safetensors");
}

TEST(ShardsTest, AnIndexNamesFilesInItsOwnFolder) {
  const fs::path path = testing::TempDir() + "index.json";
  const auto read = [&](std::string_view text) {
    artifact::write_file(path, text);
    return read_shard_index(path);
  };
  EXPECT_EQ(read(R"({"metadata": {}, "weight_map": {"x": "b", "y": "a", "z": "b"}})"),
            (Shards{{path.parent_path() / "a", {"y"}}, {path.parent_path() / "b", {"x", "z"}}}));
  for (const char* text : {"", "[]", "{}", R"({"weight_map": 1})", R"({"weight_map": {"x": 1}})",
                           R"({"weight_map": {"x": "../a"}})", R"({"weight_map": {"x": "/a"}})"}) {
    EXPECT_THAT(message_of([&] { read(text); }), HasSubstr("as the index of a sharded")) << text;
  }
}

}  // namespace
}  // namespace stoker::client
