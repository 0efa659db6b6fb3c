// What every fuzz target has in common.
#pragma once

#include <cstddef>
#include <source_location>
#include <string_view>
#include <vector>

namespace outrider::fuzz {

// Each target defines this, and libFuzzer calls it with every input.
void Check(std::string_view input);

// Unless the property holds, ends the process, so that libFuzzer keeps the input.
void Require(bool holds, std::string_view property,
             std::source_location where = std::source_location::current());
// The same for a property that makes two texts equal. It shows both.
void RequireSame(std::string_view a, std::string_view b, std::string_view property,
                 std::source_location where = std::source_location::current());

// Removes the input's first byte and returns it; zero if there is none.
size_t TakeByte(std::string_view& input);

// The bytes as reads might bring them. The same bytes are always cut in the same places.
std::vector<std::string_view> Pieces(std::string_view bytes);

}  // namespace outrider::fuzz
