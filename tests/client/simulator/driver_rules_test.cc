// Each test misuses the driver, as a faulty runtime would.

#include <filesystem>
#include <thread>

#include "artifact/file.h"
#include "client/driver/stream.h"
#include "tests/client/simulator/harness.h"

namespace stoker::client {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;

const std::string kFill =
    kernel_source("float* out, int n, long long value", "out[i] = value + n;");
const std::vector<size_t> kFillSizes = {8, 4, 8};

class DriverRules : public SimulatorTest {
 protected:
  static std::string fill(const Kernel& kernel, void* out, StreamHandle stream = nullptr,
                          Dim3 grid = {}, Dim3 block = {}) {
    int n = 1;
    long long value = 2;
    void* parameters[] = {static_cast<void*>(&out), &n, &value};
    return error_of([&] { kernel.launch(grid, block, stream, parameters); });
  }

  static std::string load_on(ComputeCapability capability, const std::string& target) {
    const std::string image = nvrtc_image(kFill, target);
    simulator::add_source(image, kFill);
    return error_of([&] { Kernel(simulator::device(capability), image, "k", kFillSizes); });
  }

  Kernel fill_ = load(kFill, kFillSizes);
  float* out_ = unwritten<float>(1);
};

TEST_F(DriverRules, WrongParameterSize) {
  EXPECT_THAT(error_of([&] { load(kFill, {8, 8, 8}); }),
              HasSubstr("takes parameters of [8, 4, 8] bytes, but would be passed [8, 8, 8]"));
  EXPECT_THAT(error_of([&] { load(kFill, {8, 4}); }), HasSubstr("would be passed [8, 4]"));

  const std::string image = nvrtc_image(kFill);
  simulator::add_source(image, kernel_source("float* out, int n, int value", "*out = value;"));
  EXPECT_THAT(fill(Kernel(device_, image, "k", kFillSizes), out_),
              HasSubstr("parameter 2 (value) has 8 bytes at offset 16 in the image, but 4 bytes"));
}

TEST_F(DriverRules, HostPointer) {
  float host = 0;
  EXPECT_THAT(fill(fill_, &host), HasSubstr("parameter 0 (out) is a host pointer"));
  auto registration = simulator::register_memory(&host, sizeof host);
  EXPECT_EQ(fill(fill_, &host), "no error");
  EXPECT_EQ(host, 3);
  registration.reset();
  EXPECT_THAT(fill(fill_, &host), HasSubstr("is a host pointer"));
}

TEST_F(DriverRules, FreedMemory) {
  void* stale = simulator::allocate(4).get();
  const auto next = simulator::allocate(4);
  EXPECT_THAT(fill(fill_, stale), HasSubstr("parameter 0 (out) points to freed memory"));
}

TEST_F(DriverRules, LaunchOffTheStreamOfLibraryCalls) {
  const Stream stream(device_);
  const simulator::LibraryStreamScope scope(stream.handle());
  EXPECT_THAT(fill(fill_, out_, nullptr), HasSubstr("wrong stream: this work is on the default"));
  EXPECT_EQ(fill(fill_, out_, stream.handle()), "no error");
}

TEST_F(DriverRules, TwoStreamsShareABufferOnlyAfterSynchronising) {
  const Stream first(device_);
  const Stream second(device_);
  const Kernel copy = load(kernel_source("const float* in, float* out", "*out = *in;"), {8, 8});
  float* elsewhere = unwritten<float>(1);
  void* parameters[] = {static_cast<void*>(&out_), static_cast<void*>(&elsewhere)};
  const auto read = [&] { copy.launch({}, {}, nullptr, parameters); };

  EXPECT_EQ(fill(fill_, out_, first.handle()), "no error");
  EXPECT_THAT(fill(fill_, out_, second.handle()),
              HasSubstr("wrong stream: the write of parameter 0 (out)"));
  synchronize(device_, first.handle());
  EXPECT_EQ(fill(fill_, out_, second.handle()), "no error");
  EXPECT_THAT(error_of(read), HasSubstr("wrong stream: the read of parameter 0 (in)"));
  device_.synchronize();
  EXPECT_EQ(error_of(read), "no error");
}

TEST_F(DriverRules, ContextsAndHandles) {
  std::thread([&] { EXPECT_THAT(fill(fill_, out_), HasSubstr("no context is current")); }).join();
  StreamHandle destroyed = Stream(device_).handle();
  EXPECT_THAT(fill(fill_, out_, destroyed), HasSubstr("the stream has been destroyed"));

  const Device other = simulator::device({8, 6});
  EXPECT_THAT(fill(fill_, out_, Stream(other).handle()), HasSubstr("belongs to GPU"));
  const ContextScope scope(other);
  EXPECT_THAT(fill(fill_, out_), HasSubstr("it was loaded for GPU"));
}

TEST_F(DriverRules, HostThreadsMayLaunchAtOnce) {
  const Kernel kernel = load(kernel_source("float* out, int n, long long value", R"(
      __shared__ float s[2];
      s[i] = value + i;
      __syncthreads();
      out[i] = s[n - i];)"),
                             kFillSizes);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&, out = unwritten<float>(2)] {
      const ContextScope scope(device_);
      for (int i = 0; i < 50; ++i) EXPECT_EQ(fill(kernel, out, nullptr, {}, {2}), "no error");
      EXPECT_THAT(values(out, 2), testing::ElementsAre(3, 2));
    });
  }
}

TEST_F(DriverRules, LaunchLimits) {
  EXPECT_THAT(fill(fill_, out_, nullptr, {0}), HasSubstr("a grid of 0 x 1 x 1"));
  EXPECT_THAT(fill(fill_, out_, nullptr, {1, 65536}), HasSubstr("a grid of 1 x 65536 x 1"));
  EXPECT_THAT(fill(fill_, out_, nullptr, {1U << 31}), HasSubstr("a grid of 2147483648"));
  EXPECT_THAT(fill(fill_, out_, nullptr, {}, {64, 32}), HasSubstr("exceeds the limit of 1024"));
}

TEST_F(DriverRules, ReadsTheImagesOfEveryTarget) {
  for (const int number : {75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121}) {
    const Device device = simulator::device({number / 10, number % 10});
    const ContextScope scope(device);
    for (const std::string& target : {"sm_" + std::to_string(number), std::string("compute_75")}) {
      const std::string image = nvrtc_image(kFill, target);
      simulator::add_source(image, kFill);
      const Kernel kernel(device, image, "k", kFillSizes);
      EXPECT_EQ(fill(kernel, unwritten<float>(128), nullptr, {}, {128}), "no error") << target;
      EXPECT_THAT(fill(kernel, out_, nullptr, {}, {129}), HasSubstr("__launch_bounds__(128)"));
    }
  }
}

TEST_F(DriverRules, WrongArchitecture) {
  EXPECT_EQ(load_on({8, 9}, "sm_80"), "no error");
  EXPECT_THAT(load_on({9, 0}, "sm_80"),
              AllOf(HasSubstr("CUDA_ERROR_NO_BINARY_FOR_GPU"),
                    HasSubstr("a cubin for sm_80 does not run on sm_90")));
  EXPECT_THAT(load_on({8, 0}, "sm_86"), HasSubstr("does not run on sm_80"));
  EXPECT_EQ(load_on({10, 3}, "sm_100f"), "no error");
  EXPECT_EQ(load_on({10, 0}, "sm_100a"), "no error");
  EXPECT_THAT(load_on({10, 3}, "sm_100a"), HasSubstr("sm_100a does not run on sm_103"));
  EXPECT_THAT(load_on({7, 0}, "compute_75"), HasSubstr("PTX for sm_75 does not run on sm_70"));
}

TEST_F(DriverRules, PosesAsTheEnvironmentSays) {
  {
    const ScopedVariable architecture("STOKER_SIM_ARCH", "sm_120");
    EXPECT_EQ(simulator::device({8, 0}).capability(), (ComputeCapability{12, 0}));
    EXPECT_THAT(simulator::device({8, 0}).name(), HasSubstr("simulator"));
  }
  const ScopedVariable driver("STOKER_SIM_DRIVER", "12.8");
  EXPECT_EQ(Driver::simulator().version(), 12080);
  EXPECT_THAT(load_on({8, 0}, "compute_75"), HasSubstr("CUDA_ERROR_UNSUPPORTED_PTX_VERSION"));
  EXPECT_THAT(load_on({8, 0}, "sm_80"), HasSubstr("too new for a CUDA 12.8 driver"));
}

TEST_F(DriverRules, BadSettingsAreNamed) {
  for (const char* name : {"STOKER_SIM_ARCH", "STOKER_SIM_DRIVER", "STOKER_SIM_ORDER"}) {
    const ScopedVariable setting(name, "sideways");
    EXPECT_THAT(load_on({8, 0}, "sm_80") + fill(fill_, out_), HasSubstr(name));
  }
}

TEST_F(DriverRules, BadImages) {
  const std::string image = nvrtc_image(kFill);
  const auto loading = [&](std::string_view bytes, const char* name = "k") {
    return error_of([&] { Kernel(device_, bytes, name, kFillSizes); });
  };
  EXPECT_THAT(loading(image, "other"), HasSubstr("has no kernel other, only [k]"));
  EXPECT_THAT(loading("some text"), HasSubstr("neither a cubin nor PTX"));
  EXPECT_THAT(loading(nvrtc_image(kernel_source("", ""))), HasSubstr("not given this image's"));
  for (size_t size = 0; size < image.size(); ++size) {
    ASSERT_NE(loading(image.substr(0, size)), "no error") << size;
    ASSERT_NE(error_of([&] {
                simulator::add_source(image.substr(0, size), kFill);
                Kernel(device_, image.substr(0, size), "k", kFillSizes);
              }),
              "no error");
  }
  EXPECT_THAT(error_of([] { Device(Driver::simulator(), 999); }), HasSubstr("there is no GPU 999"));
}

TEST_F(DriverRules, HostCodeIsCachedAndRebuiltWhenDamaged) {
  const fs::path store = testing::TempDir() + "damaged";
  const ScopedVariable cache("STOKER_CACHE_DIR", store);
  const std::vector<std::string_view> sources = {kFill, kFill};
  simulator::prepare(sources);
  std::vector<fs::path> files(fs::directory_iterator(store / "simulator"), {});
  std::erase_if(files, [](const fs::path& file) { return file.extension() != ".so"; });
  ASSERT_EQ(files.size(), 1);

  // A rebuild replaces the file, and so would break the link.
  fs::create_hard_link(files[0], store / "link");
  EXPECT_EQ(fill(load(kFill, kFillSizes), out_), "no error");
  EXPECT_TRUE(fs::equivalent(files[0], store / "link"));

  fs::resize_file(files[0], 5000);
  EXPECT_EQ(fill(load(kFill, kFillSizes), out_), "no error");
  EXPECT_GT(fs::file_size(files[0]), 5000);
}

TEST_F(DriverRules, AFullCacheDropsWhatWasUsedLongestAgo) {
  const fs::path folder = testing::TempDir() + "full/simulator";
  const ScopedVariable cache("STOKER_CACHE_DIR", folder.parent_path());
  fs::create_directories(folder);
  for (const int hours : {2, 3, 4}) {
    const fs::path file = folder / std::to_string(hours);
    artifact::write_file(file, "");
    fs::resize_file(file, 200 << 20);
    fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(hours));
  }
  EXPECT_EQ(fill(fill_, out_), "no error");
  EXPECT_TRUE(fs::exists(folder / "2") && fs::exists(folder / "3"));
  EXPECT_FALSE(fs::exists(folder / "4"));
}

TEST_F(DriverRules, AnUnwritableStoreIsNoObstacle) {
  const std::string file = testing::TempDir() + "not-a-directory";
  artifact::write_file(file, "");
  const ScopedVariable cache("STOKER_CACHE_DIR", file);
  EXPECT_EQ(fill(fill_, out_), "no error");
  EXPECT_EQ(*out_, 3);
}

TEST_F(DriverRules, PrepareShowsTheCompilersMessage) {
  const std::string broken = kernel_source("float* out", "*out = __nonesuch();");
  const std::vector<std::string_view> sources = {kFill, broken};
  EXPECT_THAT(error_of([&] { simulator::prepare(sources); }),
              AllOf(HasSubstr("kernel.cu:2"), HasSubstr("__nonesuch")));
}

TEST(DriverTest, FindsAGpuOrPointsToTheSimulator) {
  EXPECT_THAT(error_of([] { EXPECT_GT(Driver::cuda().device_count(), 0); }),
              testing::AnyOf("no error", HasSubstr("--device sim")));
}

TEST(DriverDeathTest, MissingPartsAreNamed) {
  // The library and the compiler are chosen once, so each case needs a new process.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exit_with_error = [](const char* variable) {
    setenv(variable, "/nonexistent", 1);
    const std::vector<std::string_view> sources = {kFill};
    std::fputs(error_of([&] { simulator::prepare(sources); }).c_str(), stderr);
    std::exit(0);
  };
  EXPECT_EXIT(exit_with_error("STOKER_SIMULATOR"), testing::ExitedWithCode(0),
              "cannot open the simulator.*STOKER_SIMULATOR");
  EXPECT_EXIT(exit_with_error("STOKER_SIM_CXX"), testing::ExitedWithCode(0),
              "needs GCC 12.*/nonexistent: it did not run");
}

}  // namespace
}  // namespace stoker::client
