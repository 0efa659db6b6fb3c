// A client's side of permessage-deflate (RFC 7692), with no context kept between messages.
#pragma once

#include <zlib.h>

#include "session.h"

static const char kDeflateOffer[] =
    "Sec-WebSocket-Extensions: permessage-deflate; client_no_context_takeover; "
    "server_no_context_takeover\r\n";

// Compresses `*size` bytes of JSON records, and sets `*size` to what they come to.
static inline char* DeflatedRecords(size_t* size) {
  size_t room = *size + 256;
  char *text = malloc(room), *out = malloc(room);
  for (char* p = text; p < text + *size;) {
    p += sprintf(p, "{\"id\":%ld,\"item\":\"sku-%04ld\",\"price\":%ld.%02ld,\"state\":\"%s\"},\n",
                 random(), random() % 10000, random() % 500, random() % 100,
                 random() % 4 ? "shipped" : "awaiting payment");
  }
  z_stream z = {
      .next_in = (Bytef*)text, .avail_in = *size, .next_out = (Bytef*)out, .avail_out = room};
  deflateInit2(&z, Z_DEFAULT_COMPRESSION, Z_DEFLATED, -MAX_WBITS, 8, Z_DEFAULT_STRATEGY);
  deflate(&z, Z_SYNC_FLUSH);
  *size = z.total_out - 4;  // §7.2.1.
  deflateEnd(&z);
  free(text);
  return out;
}

// Returns how many bytes this part of a message inflates to. `z` starts as zeros.
static inline size_t Inflate(z_stream* z, const char* data, size_t size, bool last) {
  static Bytef discarded[kReadSize];
  if (!z->state) inflateInit2(z, -MAX_WBITS);
  size_t before = z->total_out;
  z->next_in = (Bytef*)data;
  z->avail_in = size;
  int result;
  do {
    z->next_out = discarded;
    z->avail_out = sizeof discarded;
    result = inflate(z, Z_SYNC_FLUSH);
  } while (result == Z_OK && !z->avail_out);
  if (result < 0 && result != Z_BUF_ERROR) Fail("a message does not inflate");
  size_t inflated = z->total_out - before;
  if (last) inflateReset(z);
  return inflated;
}
