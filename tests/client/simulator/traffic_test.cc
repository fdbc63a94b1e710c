// What STOKER_SIM_TRAFFIC counts, for kernels whose answers are known.

#include <filesystem>
#include <regex>

#include "artifact/file.h"
#include "tests/client/simulator/harness.h"

namespace stoker::client {
namespace {

struct Counts {
  int requests, bytes, sectors, least_sectors;

  bool operator==(const Counts&) const = default;
  friend void PrintTo(const Counts& c, std::ostream* out) {
    *out << testing::PrintToString(std::tuple(c.requests, c.bytes, c.sectors, c.least_sectors));
  }
};

class Traffic : public EitherOrderTest {
 protected:
  // Two blocks of two warps.
  void launch(std::string_view body) {
    std::filesystem::remove(log_);
    run(kernel_source("float* out, const float* in", body), {2}, {64}, unwritten<float>(4096),
        ones(4096));
  }

  Counts counts(const std::string& parameter, const std::string& direction) const {
    const std::string text = artifact::read_file(log_);
    const std::regex pattern(
        "\\(" + parameter + "\\).*?" + direction +
        R"(": ."requests": (\d+), "bytes": (\d+), "sectors": (\d+), "least_sectors": (\d+))");
    std::smatch match;
    if (!std::regex_search(text, match, pattern)) return {};
    return {std::stoi(match[1]), std::stoi(match[2]), std::stoi(match[3]), std::stoi(match[4])};
  }

  Counts reads(std::string_view body) {
    launch(body);
    return counts("in", "read");
  }

  std::string log_ = testing::TempDir() + "traffic.jsonl";
  ScopedVariable setting_{"STOKER_SIM_TRAFFIC", log_};
};
INSTANTIATE_TEST_SUITE_P(Orders, Traffic, testing::Values("forward", "reverse"));

TEST_P(Traffic, CoalescedReadsAndStridedWrites) {
  EXPECT_EQ(reads("out[8 * i] = in[i];"), (Counts{4, 512, 16, 16}));
  EXPECT_EQ(counts("out", "written"), (Counts{4, 512, 128, 16}));
  EXPECT_EQ(counts("out", "read"), Counts{});
}

TEST_P(Traffic, ABroadcastIsOneSector) {
  EXPECT_EQ(reads("out[i] = in[blockIdx.x];"), (Counts{4, 16, 4, 4}));
}

TEST_P(Traffic, MisalignmentCostsOneMoreSector) {
  EXPECT_EQ(reads("out[i] = in[i + 1];"), (Counts{4, 512, 20, 16}));
}

TEST_P(Traffic, TheOrderOfTheLanesIsFree) {
  EXPECT_EQ(reads("out[i] = in[i ^ 21];"), (Counts{4, 512, 16, 16}));
}

TEST_P(Traffic, EachTimeRoundALoopIsARequest) {
  EXPECT_EQ(reads("float s = 0; for (int j = 0; j < 4; ++j) s += in[4 * i + j]; out[i] = s;"),
            (Counts{16, 2048, 256, 64}));
}

TEST_P(Traffic, TheArmsOfABranchAreTwoRequests) {
  EXPECT_EQ(reads("if (i % 2) out[i] = in[i] * 2; else out[i] = in[i + 128] + 1;"),
            (Counts{8, 512, 32, 16}));
}

TEST_P(Traffic, NoAccessIsWiderThan128Bits) {
  EXPECT_EQ(reads("using V = Vector<float, 4>; V v = ((const V*)in)[i]; ((V*)out)[i] = v;"),
            (Counts{4, 2048, 64, 64}));
  EXPECT_EQ(reads("using V = Vector<float, 8>; V v = ((const V*)in)[i]; ((V*)out)[i] = v;"),
            (Counts{8, 4096, 256, 128}));
}

TEST_P(Traffic, ASecondPassShowsAndSharedMemoryDoesNot) {
  EXPECT_EQ(reads(R"(__shared__ float tile[64];
      tile[threadIdx.x] = in[i];
      __syncthreads();
      out[i] = __shfl_xor_sync(~0u, tile[63 - threadIdx.x], 1) + in[i];)"),
            (Counts{8, 1024, 32, 32}));
  EXPECT_THAT(artifact::read_file(log_), testing::Not(testing::HasSubstr("tile")));
}

TEST_P(Traffic, AnUnwritableLogIsAnError) {
  const ScopedVariable setting("STOKER_SIM_TRAFFIC", log_ + "/below/a/file");
  EXPECT_THAT(error_of([&] { launch("out[i] = in[i];"); }),
              testing::HasSubstr("which STOKER_SIM_TRAFFIC names"));
}

}  // namespace
}  // namespace stoker::client
