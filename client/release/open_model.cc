#include "client/release/open_model.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>

#include "artifact/host/environment.h"
#include "client/driver/driver.h"
#include "client/release/fetcher.h"
#include "client/release/gpus.h"
#include "client/release/local_space.h"

namespace stoker::client {
namespace {

using artifact::Image;
using artifact::ModelReference;
using artifact::ReleaseModel;

// A tag may have moved, so the server is asked. If it does not answer, what the tag last meant here
// will do, and `settings` become those of a machine without a server.
artifact::ReleaseReference resolved(const artifact::ReleaseReference& reference,
                                    CacheSettings& settings) {
  const artifact::ReleaseReference full = qualified(reference, settings);
  if (full.digest || !Registry::is_available(settings)) return full;
  if (!local_releases(settings).find(full)) return full;
  try {
    Registry registry(settings, full.space);
    registry.be_impatient();
    return registry.get(full).reference;
  } catch (const ReleaseError& error) {
    if (error.failure() != Failure::kNetwork) throw;
    fmt::print(stderr, "stoker: warning: {}. Using this machine's copy of {}.\n", error.what(),
               full.text());
    settings.url.reset();
    return full;
  }
}

// Empty if any image will do.
std::vector<Gpu> gpus_behind(std::string_view device) {
  device = device.substr(0, device.find(':'));
  if (device.empty()) return {};
  // Unless it is told otherwise, the simulator poses as whatever the bundle was built for.
  if (device == "sim" && !artifact::environment_variable("STOKER_SIM_ARCH")) return {};
  if (device == "cuda") Driver::cuda();  // Its error says what to do without a driver.
  return find_gpus(device).gpus;
}

// The model as if it had been built for the images that are here alone.
ReleaseModel held_part(const Fetcher& fetcher, const std::string& name) {
  const artifact::Release& release = fetcher.release().release;
  ReleaseModel model = release.models.at(name);
  std::erase_if(model.images, [&](const auto& image) {
    const ModelParts parts{.images = {image.first}, .has_weights = false};
    return !find_lack(fetcher.local(), release, {{name, parts}}).blobs.empty();
  });
  if (!model.images.contains(Image())) model.ptx_architecture.reset();
  return model;
}

// A GPU that has none is left out, since the caller may be about to use another.
std::set<Image> images_for(const ReleaseModel& model, const std::vector<Gpu>& gpus) {
  if (model.images.empty()) return {};
  if (gpus.empty()) return {model.images.rbegin()->first};
  std::set<Image> images;
  for (const Gpu& gpu : gpus) {
    if (!why_unservable({{{"", model}}}, gpu)) images.insert(image_for(model, gpu));
  }
  return images;
}

std::set<Image> choose_images(const Fetcher& fetcher, const std::string& name,
                              std::string_view device, bool is_online) {
  const ReleaseModel& whole = fetcher.release().release.models.at(name);
  const std::vector<Gpu> gpus = gpus_behind(device);
  const std::set<Image> best = device.empty() ? whole.all_images() : images_for(whole, gpus);
  if (best.empty()) throw Error(why_unservable({{{name, whole}}}, gpus.at(0)).value().message);
  const bool is_any_as_good = gpus.empty() && !device.empty();
  if (is_online && !is_any_as_good) return best;
  const ReleaseModel held = held_part(fetcher, name);
  const std::set<Image> usable = device.empty() ? held.all_images() : images_for(held, gpus);
  if (usable.empty() && !is_online && !gpus.empty()) {
    throw Error(fmt::format(
        "{}: the local store has no code for {}, and no server can be asked.\nRun `stoker prewarm "
        "{} --cache URL` on this machine first.",
        name, gpus.front().architecture.name(), fetcher.release().reference.unresolved().text()));
  }
  return usable.empty() ? best : usable;
}

// So that it works offline next time. A pinned release's tag is moved by a prewarm alone.
void remember_tag(const artifact::LocalReleases& local, const artifact::ReleaseReference& tag) {
  for (const artifact::LocalPin& pin : local.pins()) {
    if (pin.reference.unresolved() == tag.unresolved()) return;
  }
  local.set_tag(tag);
}

OpenedModel open_in_release(const ModelReference& reference, std::string_view device,
                            bool wants_weights) {
  CacheSettings settings = CacheSettings::from_environment();
  const artifact::ReleaseReference named = resolved(reference.release, settings);
  const bool is_online = Registry::is_available(settings);
  const auto fetcher = std::make_shared<Fetcher>(named, settings);
  fetcher->open();
  const artifact::SignedRelease& release = fetcher->release();
  const std::string& name = reference.model;
  if (!release.release.models.contains(name)) {
    throw Error(fmt::format("the release {} has no model {}. It has {}.", reference.release.text(),
                            name, fmt::join(std::views::keys(release.release.models), ", ")));
  }
  const std::set<Image> images = choose_images(*fetcher, name, device, is_online);
  fetcher->prepare({{name, {images, wants_weights}}});
  OpenedModel opened{.bundle = fetcher->bundle(name, images), .name = name, .hold = fetcher};
  if (wants_weights) opened.weights = fetcher->weights(name);
  if (is_online && !reference.release.digest) remember_tag(fetcher->local(), release.reference);
  return opened;
}

}  // namespace

OpenedModel open_model(const std::filesystem::path& where, std::string_view device,
                       bool wants_weights) try {
  if (const std::optional<ModelReference> reference = ModelReference::parse(where.native())) {
    return open_in_release(*reference, device, wants_weights);
  }
  return {.bundle = artifact::read_bundle(where), .name = where.stem().string()};
} catch (const std::filesystem::filesystem_error& error) {
  artifact::throw_file_error("use", error.path1(), error.code().value());
}

}  // namespace stoker::client
