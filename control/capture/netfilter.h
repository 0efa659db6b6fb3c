// Speaks to nf_tables over netlink, as <linux/netfilter/nf_tables.h> describes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace outrider::capture {

// A sequence of netlink attributes. Numbers go in network order, as nf_tables wants them.
class Attributes {
 public:
  Attributes& Bytes(uint16_t type, std::string_view value);
  Attributes& Text(uint16_t type, const char* value);
  Attributes& Number(uint16_t type, uint32_t value);
  Attributes& Nested(uint16_t type, const Attributes& inner);

  const std::string& encoded() const { return encoded_; }

 private:
  std::string encoded_;
};

// Changes to tables of the `inet` family, which the kernel makes all at once or not at all.
class Transaction {
 public:
  Transaction();

  // `type` is an NFT_MSG_*, and `flags` are NLM_F_*.
  void Add(uint16_t type, uint16_t flags, const Attributes& attributes);

  // Applies them to the calling thread's network namespace. Returns 0 or an errno.
  int Commit() &&;

 private:
  void Append(uint16_t type, uint16_t flags, uint8_t family, const std::string& payload);

  std::string messages_;
  size_t last_ = 0;  // Where the last message begins.
};

}  // namespace outrider::capture
