#pragma once

#include <string>

#include "cache_server/storage/index.h"

namespace stoker::cache_server {

// While it lives, no other request on any server has a turn of that name. It is for a change that
// reads and writes several records. It lapses after 30 s, since its server may have died.
class Turn {
 public:
  // Waits for it, and throws `http::Refusal` if that takes long.
  Turn(Index& index, const std::string& name);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

 private:
  Index& index_;
  Names names_;
  std::string holder_;
};

}  // namespace stoker::cache_server
