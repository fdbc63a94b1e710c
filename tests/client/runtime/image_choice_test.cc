#include "client/runtime/image_choice.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "artifact/error.h"

namespace stoker::client {
namespace {

using testing::HasSubstr;

std::string choice(const char* cubins, const char* ptx, int device, int driver = 13010) {
  artifact::Bundle bundle{.cuda_version = 13010,
                          .architectures = artifact::parse_architectures(cubins)};
  if (ptx) bundle.ptx_architecture = artifact::parse_architecture(ptx);
  try {
    const auto chosen = choose_image(bundle, {.number = device}, driver);
    return chosen ? chosen->name() : "PTX";
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(ImageChoiceTest, PrefersTheNewestCubinThatRuns) {
  EXPECT_EQ(choice("80,86,90", "80", 80), "sm_80");
  EXPECT_EQ(choice("80,86,90", "80", 89), "sm_86");
  EXPECT_EQ(choice("sm_90,sm_90a", nullptr, 90), "sm_90a");
}

TEST(ImageChoiceTest, NeverGivesSuffixedCodeToAnotherGpu) {
  EXPECT_EQ(choice("sm_100,sm_100a", nullptr, 103), "sm_100");
  EXPECT_THAT(choice("sm_90a", "sm_90a", 100), HasSubstr("but the device is sm_100"));
}

TEST(ImageChoiceTest, FallsBackOnPtxOrNamesBothSides) {
  EXPECT_EQ(choice("86", "86", 90), "PTX");
  EXPECT_THAT(choice("86", nullptr, 90),
              HasSubstr("cubins for sm_86 and no PTX, but the device is sm_90"));
  EXPECT_THAT(choice("86", "86", 80), HasSubstr("PTX for sm_86, but the device is sm_80"));
}

TEST(ImageChoiceTest, GivesTheDriverVersionThatIsNeeded) {
  EXPECT_THAT(choice("90", "90", 90, 12080),
              HasSubstr("CUDA 13.0 or later (release 580), but this driver supports CUDA 12.8"));
  EXPECT_EQ(choice("90", "90", 90, 13000), "sm_90");
  EXPECT_THAT(choice("90", "90", 100, 13000), HasSubstr("its PTX needs a driver for CUDA 13.1"));
}

}  // namespace
}  // namespace stoker::client
