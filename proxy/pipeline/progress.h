#pragma once

namespace outrider::pipeline {

// How far a request and its response have come.
struct Progress {
  bool forwarded = false;
  bool awaits_continue = false;  // The client holds its body back until it is invited.
  bool request_sized = false;    // Its body has a declared length.
  bool request_ended = false;
  bool response_begun = false;  // Its final head has been sent.
  bool response_sized = false;
  bool response_ended = false;
};

}  // namespace outrider::pipeline
