#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "artifact/bundle.h"
#include "artifact/release/release.h"

// Takes a bundle apart for a release, and puts it together again.
namespace stoker::artifact {

// Uncompressed and checked, by digest.
using Blobs = std::map<Digest, std::string>;

struct SplitBundle {
  Bundle bundle;
  ReleaseModel model;  // Without weights.
  Blobs blobs;
};

// `name` starts the messages. Throws `Error` as `decode_bundle` does.
SplitBundle split_bundle(std::string_view bytes, std::string_view name);

// `blobs` are the model's `bundle_blobs(images)`. The result seems built for those images alone.
Bundle join_bundle(const ReleaseModel& model, const std::set<Image>& images, const Blobs& blobs,
                   std::string_view name);

}  // namespace stoker::artifact
