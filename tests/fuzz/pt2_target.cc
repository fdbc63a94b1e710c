#include <zip.h>

#include <algorithm>
#include <map>
#include <memory>

#include "artifact/error.h"
#include "artifact/file.h"
#include "artifact/program_codec.h"
#include "artifact/pt2_archive.h"
#include "compiler/capture/pt2_reader.h"
#include "tests/fuzz/target.h"

namespace stoker::fuzz {
namespace {

using Members = std::map<std::string, std::string>;
using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;

Source source_of(std::string_view bytes) {
  return {zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free};
}

// The result holds a reference of its own to `source`.
zip_t* open_zip(const Source& source, int flags) {
  zip_t* const archive = zip_open_from_source(source.get(), flags, nullptr);
  if (archive) zip_source_keep(source.get());
  return archive;
}

// Leaves out the members that are damaged.
Members unzip(const std::string& bytes) {
  Members members;
  const Source source = source_of(bytes);
  const std::unique_ptr<zip_t, decltype(&zip_discard)> archive(open_zip(source, ZIP_RDONLY),
                                                               zip_discard);
  zip_stat_t status;
  for (int index = 0; archive && zip_stat_index(archive.get(), index, 0, &status) == 0; ++index) {
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member(
        zip_fopen_index(archive.get(), index, 0), zip_fclose);
    if (!member || status.size > bytes.size() || *status.name == '\0') continue;
    std::string& contents = members[status.name];
    contents.resize(status.size);
    zip_fread(member.get(), contents.data(), contents.size());
  }
  return members;
}

std::string zip_up(const Members& members) {
  const Source source = source_of({});
  zip_t* const archive = open_zip(source, ZIP_TRUNCATE);
  for (const auto& [name, contents] : members) {
    const zip_int64_t index = zip_file_add(archive, name.c_str(), source_of(contents).release(), 0);
    zip_set_file_compression(archive, index, ZIP_CM_STORE, 0);
    zip_file_set_dostime(archive, index, 0, 0, 0);
  }
  zip_stat_t status;
  ensure(zip_close(archive) == 0 && zip_source_stat(source.get(), &status) == 0 &&
             zip_source_open(source.get()) == 0,
         "cannot write a zip file");
  std::string bytes(status.size, '\0');
  zip_source_read(source.get(), bytes.data(), bytes.size());
  return bytes;
}

std::vector<std::string> seeds() {
  std::vector<std::string> archives;
  for (const char* path :
       {"tests/compiler/capture/archives/torch_2_14.pt2", "tests/fuzz/seeds/functional.pt2",
        "tests/fuzz/seeds/loops.pt2", "tests/fuzz/seeds/numbers.pt2"}) {
    Members members = unzip(artifact::read_file(path));
    std::erase_if(members, [](const auto& member) { return member.first.ends_with(".pt"); });
    for (auto& [name, contents] : members) {
      if (name.ends_with(".json")) contents = without_unread_members(contents);
    }
    archives.push_back(zip_up(members));
  }
  return archives;
}

std::string mutate(const std::string& input, Mutator& mutator) {
  Members members = unzip(input);
  if (members.empty() || mutator.one_in(16)) return mutator.bytes(input);
  auto member = std::ranges::find_if(
      members, [](const auto& entry) { return entry.first.ends_with("/model.json"); });
  if (member == members.end() || mutator.one_in(3)) {
    member = std::next(members.begin(), static_cast<ptrdiff_t>(mutator.below(members.size())));
  }
  member->second = mutator.json(member->second);
  return zip_up(members);
}

void read(const std::filesystem::path& input) {
  const artifact::Variant variant = compiler::read_pt2(input).variant;
  const std::string graph = encode_program(variant.graph);
  const std::string signature = encode_signature(variant.signature);
  try {
    ensure(encode_program(artifact::decode_program(graph)) == graph &&
               encode_signature(artifact::decode_signature(signature)) == signature,
           "a model changes when it is stored");
  } catch (const Error& error) {
    throw InternalError(std::string("a stored model cannot be read: ") + error.what());
  }
  const artifact::Pt2Archive archive(input);
  for (const auto& [name, tensor] : archive.weights()) archive.read_elements(tensor);
}

}  // namespace

Target pt2_target() { return {"pt2", seeds, mutate, read}; }

}  // namespace stoker::fuzz
