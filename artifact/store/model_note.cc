#include "artifact/store/model_note.h"

#include "artifact/store/wire.h"

namespace stoker::artifact {
namespace {

constexpr WireFormat kFormat{.name = "model note", .magic = "STKM", .version = 1};

}  // namespace

std::string encode_note(const ModelNote& note) {
  WireWriter out(kFormat);
  out.digest(note.key);
  out.sized_bytes(note.name);
  out.integer(note.kernels);
  for (const auto* const list : {&note.architectures, &note.guards}) {
    out.integer(list->size());
    for (const std::string& text : *list) out.sized_bytes(text);
  }
  return std::move(out).finish();
}

ModelNote decode_note(std::string_view bytes) {
  WireReader in(kFormat, bytes);
  ModelNote note{
      .key = in.digest(), .name = std::string(in.sized_bytes()), .kernels = in.integer()};
  for (auto* const list : {&note.architectures, &note.guards}) {
    for (uint64_t left = in.integer(); left > 0; --left) list->emplace_back(in.sized_bytes());
  }
  in.expect_end();
  return note;
}

}  // namespace stoker::artifact
