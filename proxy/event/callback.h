#pragma once

namespace outrider {

// A method and its object, in two words and with no allocation.
class Callback {
 public:
  template <auto kMethod, typename T>
  static Callback To(T* object) {
    return Callback([](void* erased) { (static_cast<T*>(erased)->*kMethod)(); }, object);
  }

  void operator()() const { function_(object_); }

 private:
  Callback(void (*function)(void*), void* object) : function_(function), object_(object) {}

  void (*function_)(void*);
  void* object_;
};

}  // namespace outrider
