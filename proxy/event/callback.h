#pragma once

#include <array>
#include <cstdint>

namespace outrider {

// A method and its object, with no allocation. Every connection holds several, so the method is
// kept as an index, and a member marked [[no_unique_address]] leaves six bytes to those after it.
class Callback {
 public:
  template <auto kMethod, typename T>
  static Callback To(T* object) {
    static const uint16_t index =
        Register([](void* erased) { (static_cast<T*>(erased)->*kMethod)(); });
    return Callback(object, index);
  }

  void operator()() const { functions_[index_](object_); }

 private:
  using Function = void (*)(void*);

  Callback(void* object, uint16_t index) : object_(object), index_(index) {}

  static uint16_t Register(Function function);

  // One for each method that the program names in a `To`.
  static std::array<Function, 512> functions_;

  void* object_;
  uint16_t index_;
};

}  // namespace outrider
