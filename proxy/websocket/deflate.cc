#include "proxy/websocket/deflate.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <span>
#include <utility>

namespace outrider::websocket {
namespace {

// The end of the empty block that ends each message, which is left off the wire (RFC 7692 §7.2.1).
constexpr std::string_view kTail("\x00\x00\xff\xff", 4);

// zlib compresses with no smaller window, and uses all but this many bytes of one.
constexpr int kMinWindowBits = 9;
constexpr size_t kLookahead = 262;

constexpr size_t kMinRoom = 1024;

// The bit of `data_type` that says that `inflate` stopped between two blocks.
constexpr int kBetweenBlocks = 128;

// What it allocates is added to `held`.
std::unique_ptr<z_stream> NewStream(size_t& held) {
  auto stream = std::make_unique<z_stream>();
  stream->opaque = &held;
  stream->zalloc = [](void* opaque, uInt count, uInt size) -> void* {
    Block* block = BlockPool::Local().Take(size_t{count} * size);
    *static_cast<size_t*>(opaque) += block->capacity;
    return block->begin();
  };
  stream->zfree = [](void* /*opaque*/, void* memory) {
    BlockPool::Release(static_cast<Block*>(memory) - 1);
  };
  return stream;
}

// For calls that fail only if we have given them wrong arguments.
void Require(int status) {
  if (status != Z_OK) std::abort();
}

void SetInput(z_stream& stream, std::string_view bytes) {
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());
}

// One call of `deflate` or `inflate`, which adds at most `limit` bytes to `out`.
int Step(decltype(inflate) step, z_stream& stream, int flush, Chain& out, size_t limit) {
  int status = Z_OK;
  out.Fill(kMinRoom, [&](std::span<char> room) {
    const size_t size = std::min(room.size(), limit);
    stream.next_out = reinterpret_cast<Bytef*>(room.data());
    stream.avail_out = static_cast<uInt>(size);
    status = step(&stream, flush);
    return size - stream.avail_out;
  });
  return status;
}

std::string SaveWindow(decltype(inflateGetDictionary) get, z_stream& stream) {
  uInt size = 0;
  Require(get(&stream, nullptr, &size));
  std::string window(size, '\0');
  Require(get(&stream, reinterpret_cast<Bytef*>(window.data()), &size));
  return window;
}

void RestoreWindow(decltype(inflateSetDictionary) set, z_stream& stream, std::string window) {
  if (window.empty()) return;
  Require(set(&stream, reinterpret_cast<Bytef*>(window.data()), static_cast<uInt>(window.size())));
}

}  // namespace

std::string SavedWindow::Exchange(std::string bytes) {
  BlockPool::Local().CountHeld(std::ssize(bytes) - std::ssize(bytes_));
  return std::exchange(bytes_, std::move(bytes));
}

Deflater::Deflater(DeflateContext context, uint8_t level) : context_(context), level_(level) {}

Deflater::~Deflater() { End(); }

void Deflater::Expect(uint64_t message_size) {
  if (context_.takeover) return;
  Wake(std::min<int>(std::bit_width(message_size + kLookahead), context_.window_bits));
}

void Deflater::Wake(int window_bits) {
  if (stream_) return;
  stream_ = NewStream(held_);
  // The hash table, which must be cleared, has as many entries as the window has bytes.
  const int memory_level = window_bits - 7;
  Require(deflateInit2(stream_.get(), level_, Z_DEFLATED, -window_bits, memory_level,
                       Z_DEFAULT_STRATEGY));
  RestoreWindow(deflateSetDictionary, *stream_, window_.Exchange({}));
}

Chain Deflater::Deflate(Chain& from, size_t size, Boundary boundary) {
  Wake(context_.window_bits);
  Chain out;
  while (size > 0) {
    const std::string_view bytes = from.front().substr(0, size);
    Run(bytes, Z_NO_FLUSH, out);
    size -= bytes.size();
    from.Drop(bytes.size());
  }
  if (boundary != Boundary::kNone) Run({}, Z_SYNC_FLUSH, out);
  if (boundary != Boundary::kMessage) return out;
  if (!context_.takeover) End();
  // zlib does not flush twice in a row, so the last block's first byte is ours to add (§7.2.3.6).
  if (out.empty()) return Chain(kTail.substr(0, 1));
  Chain trimmed;
  trimmed.MoveFrom(out, out.size() - kTail.size());
  return trimmed;
}

void Deflater::Run(std::string_view bytes, int flush, Chain& out) {
  SetInput(*stream_, bytes);
  do {
    Step(deflate, *stream_, flush, out, BlockPool::kMaxCapacity);
  } while (stream_->avail_out == 0);
}

void Deflater::Hibernate() {
  if (stream_) window_.Exchange(SaveWindow(deflateGetDictionary, *stream_));
  End();
}

void Deflater::End() {
  if (stream_) deflateEnd(stream_.get());
  stream_.reset();
  held_ = 0;
}

Inflater::Inflater(DeflateContext context) : context_(context) {}

Inflater::~Inflater() { End(); }

void Inflater::Wake() {
  if (stream_) return;
  stream_ = NewStream(held_);
  // Asked for 8 bits, a peer's zlib may have used 9.
  Require(inflateInit2(stream_.get(), -std::max<int>(context_.window_bits, kMinWindowBits)));
  RestoreWindow(inflateSetDictionary, *stream_, window_.Exchange({}));
}

Inflater::Result Inflater::Inflate(Chain& from, bool last, Chain& out, size_t limit) {
  Wake();
  for (;;) {
    const bool in_tail = from.empty();
    if (in_tail && !last) return out.size() < limit ? Result::kNeedsInput : Result::kFull;
    if (in_tail && (!unfinished_ || tail_taken_ == kTail.size())) return EndMessage();
    const std::string_view bytes = in_tail ? kTail.substr(tail_taken_) : from.front();
    SetInput(*stream_, bytes);
    // With no room it still passes the ends of blocks, so a message of just `limit` ends here.
    const int status = Step(inflate, *stream_, Z_SYNC_FLUSH, out, limit - out.size());
    if (status == Z_BUF_ERROR) return Result::kFull;
    if (status != Z_OK && status != Z_STREAM_END) return Result::kCorrupt;
    const size_t taken = bytes.size() - stream_->avail_in;
    if (in_tail) {
      tail_taken_ += taken;
    } else {
      from.Drop(taken);
    }
    // More blocks may follow a final one, and refer to it (§7.2.3.4).
    unfinished_ = status != Z_STREAM_END;
    if (!unfinished_) Require(inflateResetKeep(stream_.get()));
  }
}

Inflater::Result Inflater::EndMessage() {
  if (unfinished_ && (stream_->data_type & kBetweenBlocks) == 0) return Result::kCorrupt;
  unfinished_ = false;
  tail_taken_ = 0;
  if (!context_.takeover) End();
  return Result::kMessageEnded;
}

void Inflater::Hibernate() {
  if (stream_) window_.Exchange(SaveWindow(inflateGetDictionary, *stream_));
  End();
}

void Inflater::End() {
  if (stream_) inflateEnd(stream_.get());
  stream_.reset();
  held_ = 0;
}

}  // namespace outrider::websocket
