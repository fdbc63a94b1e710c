#pragma once

namespace stoker {

// Makes one visitor for `std::visit` out of a lambda for each alternative.
template <class... Visitors>
struct Overloaded : Visitors... {
  using Visitors::operator()...;
};

}  // namespace stoker
