#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "proxy/buffer/block_pool.h"
#include "proxy/buffer/free_list.h"

namespace outrider {

// A block whose bytes are a file's: in the file, or in a copy that goes with its descriptor. It
// keeps that descriptor alive.
struct FileBlock final : Block, FreeListed<FileBlock> {
  FileBlock(Medium medium, std::shared_ptr<const int> fd, uint64_t end)
      : Block{.references = 1, .medium = medium}, fd(std::move(fd)), end(end) {}

  std::shared_ptr<const int> fd;
  uint64_t end;             // Of all its slices.
  int64_t checked_at = -1;  // When the file was last seen to reach that far.
};

}  // namespace outrider
