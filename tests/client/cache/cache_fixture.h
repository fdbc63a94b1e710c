#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "artifact/store/batch.h"
#include "client/cache/open_cache.h"
#include "tests/artifact/store/fixtures.h"

namespace stoker::test {

class CacheFixture : public testing::Test {
 protected:
  CacheFixture() {
    for (const char* name :
         {"STOKER_CACHE_DIR", "STOKER_CACHE_URL", "STOKER_TOKEN_FILE", "STOKER_OFFLINE",
          "XDG_CACHE_HOME", "HOME", "http_proxy", "no_proxy", "NO_PROXY"}) {
      unsetenv(name);
    }
  }

  std::function<void(const std::string&)> collect_warnings() {
    return [this](const std::string& warning) { warnings_.push_back(warning); };
  }

  std::unique_ptr<artifact::Cache> open(const client::CacheSettings& settings) {
    return open_cache(settings, collect_warnings());
  }

  // Asks for what the compiler asks for, in its order. Returns how many kernels it compiled.
  int build(artifact::Cache& cache) {
    const artifact::Digest model = key("model");
    if (const auto hit = cache.get({&model, 1}); !hit.empty()) {
      EXPECT_EQ(hit, (artifact::CacheEntries{{model, entries_.at(model)}}));
      return 0;
    }
    std::vector<artifact::Digest> kernels = keys_of(entries_);
    std::erase(kernels, model);
    artifact::CacheEntries made = entries_;
    for (const auto& [kernel, blobs] : cache.get(kernels)) {
      EXPECT_EQ(blobs, entries_.at(kernel));
      made.erase(kernel);
    }
    cache.put(made);
    return static_cast<int>(made.size()) - 1;
  }

  int build(const client::CacheSettings& settings) { return build(*open(settings)); }

  void expect_one_warning(const std::string& cause) {
    EXPECT_THAT(warnings_, testing::ElementsAre(testing::HasSubstr(cause)));
    warnings_.clear();
  }

  // Any warning that a test did not expect is a failure.
  void TearDown() override { EXPECT_THAT(warnings_, testing::IsEmpty()); }

  static constexpr int kKernels = 3;

  ScratchDirectory scratch_;
  artifact::CacheEntries entries_ = model_entries(kKernels);
  std::vector<std::string> warnings_;
};

}  // namespace stoker::test
