#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "proxy/buffer/block_pool.h"
#include "proxy/buffer/free_list.h"

namespace outrider {

// A block whose bytes are in a file, which it keeps open.
struct FileBlock final : Block, FreeListed<FileBlock> {
  FileBlock(std::shared_ptr<const int> fd, uint64_t end)
      : Block{.references = 1, .medium = Medium::kFile}, fd(std::move(fd)), end(end) {}

  std::shared_ptr<const int> fd;
  uint64_t end;             // Of all its slices.
  int64_t checked_at = -1;  // When the file was last seen to reach that far.
};

}  // namespace outrider
