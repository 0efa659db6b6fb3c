#include "proxy/pipeline/byte_dial.h"

#include <utility>

namespace outrider::pipeline {

void ByteDial::Abandon() {
  if (stream_ != nullptr) std::exchange(stream_, nullptr)->Close();
  Leave();
}

void ByteDial::Use(ClientConnection& connection) {
  OpenStream(connection, *this);
  on_change_();
}

void ByteDial::GiveUp(const Failure& failure) {
  detail_ = failure.detail;
  failure_ = failure;
  failure_->detail = detail_;
  on_change_();
}

void ByteDial::OnData(Chain& from, size_t size, bool end) {
  greeting_.bytes.MoveFrom(from, size);
  greeting_.ended = end;
  on_change_();
}

void ByteDial::OnFailure(const Failure& failure) {
  std::exchange(stream_, nullptr)->Close(kConnectError);
  GiveUp(failure);
}

}  // namespace outrider::pipeline
