#include "artifact/store/batch.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "artifact/error.h"
#include "tests/artifact/store/fixtures.h"

namespace stoker::artifact {
namespace {

using test::error_of;
using test::key;
using testing::HasSubstr;

TEST(Entry, HasTheDocumentedBytes) {
  const std::string record = encode_entry(key("k"), {{key("blob"), 0x0102}});
  const std::string body = record.substr(0, record.size() - 32);
  EXPECT_EQ(to_hex(body), to_hex("STKE") + "0100000000000000" + key("k").hex() +
                              "0100000000000000" + key("blob").hex() + "0201000000000000");
  EXPECT_EQ(to_hex(record.substr(body.size())), Digest::of(body).hex());
}

TEST(Entry, AnyDamageIsRefused) {
  const Entry entry = {{key("a"), 1}, {key("b"), 2}};
  const std::string record = encode_entry(key("k"), entry);
  EXPECT_EQ(decode_stored_entry(key("k"), record), entry);
  EXPECT_FALSE(decode_stored_entry(key("another"), record));
  for (const std::string& damaged : test::damaged_copies(record)) {
    EXPECT_THROW(decode_entry(damaged), Error);
  }
}

TEST(Entry, SizesAreLimited) {
  const BlobRef largest{key("a"), kMaxBlobBytes};
  EXPECT_NO_THROW(encode_entry(key("k"), Entry(8, largest)));
  EXPECT_THROW(encode_entry(key("k"), Entry(9, largest)), Error);
  EXPECT_THROW(encode_entry(key("k"), {{key("a"), kMaxBlobBytes + 1}}), Error);
}

TEST(Batch, KeepsOrderRepeatsAndEmptyThings) {
  const CacheEntries entries = {{key("a"), {"y", "", "x", "y"}}, {key("b"), {"x"}}, {key("c"), {}}};
  const Batch batch = pack(entries);
  EXPECT_EQ(batch.frames.size(), 3);
  EXPECT_EQ(unpack(decode_batch(encode_batch(batch))), entries);
}

TEST(Batch, OneBadBlobAmongManyLosesOnlyItsEntry) {
  CacheEntries entries;
  for (int i = 0; i < 64; ++i) entries[key(std::to_string(i))] = {test::noise(20'000, i)};
  Batch batch = pack(entries);
  EXPECT_TRUE(unpack(batch) == entries);

  batch.frames.at(batch.entries.at(key("7"))[0].digest)[100] ^= 1;
  entries.erase(key("7"));
  EXPECT_TRUE(unpack(batch) == entries);
}

TEST(Batch, DamageNeverGivesOtherBytes) {
  const CacheEntries entries = test::model_entries(1);
  const std::string bytes = encode_batch(pack(entries));
  for (const std::string& damaged : test::damaged_copies(bytes)) {
    Batch batch;
    const std::string error = error_of([&] { batch = decode_batch(damaged); });
    EXPECT_TRUE(damaged.size() == bytes.size() || !error.empty());
    for (const auto& [name, blobs] : unpack(batch)) EXPECT_EQ(blobs, entries.at(name));
  }
}

TEST(Batch, ABlobMustHaveItsDeclaredSize) {
  for (const uint64_t size : {3, 5}) {
    Batch batch = pack({{key("k"), {"four"}}});
    batch.entries.at(key("k"))[0].size = size;
    EXPECT_TRUE(unpack(batch).empty());
  }
}

TEST(Batch, GatherFillsItsLimitExactly) {
  const Batch whole = pack(test::model_entries(2));
  const auto read = [&](const Digest& digest) { return whole.frames.at(digest); };
  const size_t size = encode_batch(whole).size();
  EXPECT_EQ(gather(whole.entries, read, size), whole);

  const Batch part = gather(whole.entries, read, size - 1);
  EXPECT_EQ(unpack(part).size(), whole.entries.size() - 1);
  EXPECT_LT(encode_batch(part).size(), size);
}

TEST(Keys, CutAtAnyByteAreRefused) {
  const std::vector<Digest> keys = {key("a"), key("b")};
  const std::string bytes = encode_keys(keys);
  EXPECT_EQ(decode_keys(bytes), keys);
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_EQ(error_of([&] { decode_keys(bytes.substr(0, size)); }), "the key list is cut short");
  }
}

TEST(Formats, ANewerVersionIsRefusedByName) {
  const auto newer = [](std::string bytes) { return bytes.replace(4, 1, "\2"); };
  const auto by_name = HasSubstr("has format version 2, but this Stoker reads version 1");
  EXPECT_THAT(error_of([&] { decode_keys(newer(encode_keys({}))); }), by_name);
  EXPECT_THAT(error_of([&] { decode_batch(newer(encode_batch({}))); }), by_name);
  EXPECT_THAT(error_of([&] { decode_entry(newer(encode_entry({}, {}))); }), by_name);
}

}  // namespace
}  // namespace stoker::artifact
