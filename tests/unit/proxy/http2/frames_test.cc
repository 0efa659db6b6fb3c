// Sections are RFC 9113's.
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "proxy/http2/frame_reader.h"
#include "proxy/http2/frame_writer.h"
#include "proxy/http2/settings.h"

namespace outrider::http2 {
namespace {

using enum ErrorCode;
using enum FrameType;
using Lines = std::vector<std::string>;

constexpr size_t kMaxBlock = size_t{64} << 10;
constexpr auto kUnknownType = static_cast<FrameType>(0xfa);

std::string Number(uint32_t value, size_t size = 4) {
  std::string bytes(size, '\0');
  WriteNumber(value, size, bytes.data());
  return bytes;
}

std::string Wire(FrameType type, uint8_t flags, uint32_t stream, const std::string& payload = "") {
  return Number(payload.size(), 3) + static_cast<char>(type) + static_cast<char>(flags) +
         Number(stream) + payload;
}

std::string Padded(const std::string& payload, uint8_t padding) {
  return Number(padding, 1) + payload + std::string(padding, '\0');
}

std::string Priority(uint32_t parent) { return Number(parent) + "w"; }
std::string Setting(uint16_t id, uint32_t value) { return Number(id, 2) + Number(value); }
std::string Opening() { return std::string(kClientPreface) + Wire(kSettings, 0, 0); }

// Keeps a line for each frame, with DATA's pieces joined.
struct Reading {
  explicit Reading(Role role = Role::kServer) : reader(role) {}

  Reading& Feed(std::string_view bytes) {
    input.Append(bytes);
    Frame frame;
    while ((result = reader.Next(input, kMaxBlock, frame)) == FrameReader::Result::kFrame) {
      Note(frame);
    }
    return *this;
  }

  void Note(const Frame& frame) {
    const std::string stream = std::to_string(frame.stream) + " ";
    if (frame.type != kData) {
      lines.push_back((frame.type == kHeaders ? "HEADERS " : "other ") + stream);
    } else if (frame.flow_size > 0 || frame.data_size == 0) {
      lines.push_back("DATA " + stream + "flow=" + std::to_string(frame.flow_size) + " ");
    }
    std::string data(frame.data_size, '\0');
    input.CopyTo(data);
    input.Drop(data.size());
    lines.back() += data + std::string(frame.payload);
    if (frame.type <= kHeaders && (frame.flags & kEndStream) != 0) lines.back() += " end";
    if (frame.stream_error) stream_errors.push_back(frame.stream_error->code);
  }

  // kNoError if there is none.
  ErrorCode error() const {
    return result == FrameReader::Result::kFailed ? reader.error().code : kNoError;
  }

  FrameReader reader;
  FrameReader::Result result = FrameReader::Result::kNeedsInput;
  Chain input;
  Lines lines;
  std::vector<ErrorCode> stream_errors;
};

ErrorCode ErrorOf(const std::string& frames) { return Reading().Feed(Opening() + frames).error(); }

TEST(FrameReader, ReadsTheSameFramesWhereverTheInputIsCut) {
  const std::string wire =
      Opening() + Wire(kHeaders, kEndHeaders, 1, "plain") + Wire(kData, 0, 1, "body") +
      Wire(kData, kPadded, 1, Padded("", 3)) + Wire(kUnknownType, 0xff, 1, "dropped") +
      Wire(kData, kPadded | kEndStream, 1, Padded("last", 255)) +
      Wire(kHeaders, kPadded | kHasPriority | kEndStream, 3, Padded(Priority(1) + "one,", 7)) +
      Wire(kContinuation, 0, 3) + Wire(kContinuation, kPadded, 3, "two,") +
      Wire(kContinuation, kEndHeaders, 3, "three") + Wire(kPing, 0, 0x80000000, "12345678") +
      Wire(kHeaders, kEndHeaders | kPadded, 5, Padded("", 2)) + Wire(kData, kEndStream, 5);
  const Lines expected = {
      "other 0 ",   "HEADERS 1 plain",          "DATA 1 flow=4 body",          "DATA 1 flow=4 ",
      "other 1 ",   "DATA 1 flow=260 last end", "HEADERS 3 one,two,three end", "other 0 12345678",
      "HEADERS 5 ", "DATA 5 flow=0  end"};
  for (size_t cut = 0; cut <= wire.size(); ++cut) {
    Reading reading;
    ASSERT_EQ(reading.Feed(wire.substr(0, cut)).Feed(wire.substr(cut)).lines, expected) << cut;
    ASSERT_TRUE(reading.input.empty()) << cut;
  }
  Reading trickle;
  for (const char& byte : wire) trickle.Feed({&byte, 1});
  EXPECT_EQ(trickle.lines, expected);
}

TEST(FrameReader, PassesDataOnBeforeItsFrameIsWhole) {
  const std::string frame = Wire(kData, kEndStream, 1, "abcdef");
  Reading reading;
  reading.Feed(Opening() + frame.substr(0, kFrameHeaderSize + 2));
  EXPECT_EQ(reading.lines.back(), "DATA 1 flow=6 ab");
}

TEST(FrameReader, JoinsAWrittenBlockWhoseFramesLieAcrossSlices) {
  for (const size_t size : {size_t{16384}, size_t{16385}, size_t{32768}, kMaxBlock}) {
    std::string block;
    while (block.size() < size) block += std::to_string(block.size());
    block.resize(size);
    Chain out(Opening());
    WriteFieldBlock(1, block, /*end_stream=*/true, out);
    const std::string wire = out.ToString();
    Reading reading;
    for (size_t at = 0; at < wire.size(); at += 1000) reading.Feed(wire.substr(at, 1000));
    EXPECT_TRUE(reading.lines.back() == "HEADERS 1 " + block + " end") << size;
  }
}

TEST(FrameReader, IsInAHeadDuringThePrefaceAndAnUnfinishedBlock) {
  Reading reading;
  EXPECT_TRUE(reading.Feed(kClientPreface).reader.in_head());
  EXPECT_FALSE(reading.Feed(Wire(kSettings, 0, 0)).reader.in_head());
  const std::string block = Wire(kHeaders, 0, 1, "a") + Wire(kContinuation, kEndHeaders, 1, "b");
  reading.Feed(block.substr(0, kFrameHeaderSize));
  for (const char& byte : block.substr(kFrameHeaderSize)) {
    EXPECT_TRUE(reading.reader.in_head());
    reading.Feed({&byte, 1});
  }
  EXPECT_FALSE(reading.reader.in_head());
}

// §3.4.
TEST(FrameReader, RefusesAPrefaceAtItsFirstWrongByte) {
  for (size_t size = 0; size < kClientPreface.size(); ++size) {
    Reading reading;
    EXPECT_EQ(reading.Feed(kClientPreface.substr(0, size)).error(), kNoError);
    EXPECT_EQ(reading.Feed("?").error(), kProtocolError);
  }
}

TEST(FrameReader, RequiresSettingsFirstInBothRoles) {
  for (const std::string& first :
       {Wire(kPing, 0, 0, "12345678"), Wire(kSettings, kAck, 0), Wire(kUnknownType, 0, 0)}) {
    EXPECT_EQ(Reading().Feed(kClientPreface).Feed(first).error(), kProtocolError);
    EXPECT_EQ(Reading(Role::kClient).Feed(first).error(), kProtocolError);
  }
  EXPECT_EQ(Reading(Role::kClient).Feed(Wire(kSettings, 0, 0)).lines, Lines{"other 0 "});
}

// §4.2.
TEST(FrameReader, RefusesAnOversizedFrameByItsHeaderAlone) {
  for (const FrameType type : {kData, kHeaders, kUnknownType}) {
    EXPECT_EQ(ErrorOf(Wire(type, 0, 1, std::string(16384, 'a'))), kNoError);
    EXPECT_EQ(ErrorOf(Wire(type, 0, 1, std::string(16385, 'a')).substr(0, kFrameHeaderSize)),
              kFrameSizeError);
  }
}

TEST(FrameReader, GivesTheConnectionErrorThatEachSectionNamesAndReadsNoFurther) {
  const std::string begun = Wire(kHeaders, 0, 1, "a");
  const struct {
    const char* rule;
    std::string frames;
    ErrorCode code;
  } cases[] = {
      {"4.2 no room for Pad Length", Wire(kData, kPadded, 1), kFrameSizeError},
      {"4.2 no room for priority", Wire(kHeaders, kHasPriority, 1, "1234"), kFrameSizeError},
      {"4.2 no room for both", Wire(kHeaders, kHasPriority | kPadded, 1, "12345"), kFrameSizeError},
      {"4.2 short GOAWAY", Wire(kGoaway, 0, 0, "1234567"), kFrameSizeError},
      {"4.3 DATA in a block", begun + Wire(kData, 0, 1, "a"), kProtocolError},
      {"4.3 HEADERS in a block", begun + Wire(kHeaders, kEndHeaders, 3), kProtocolError},
      {"5.5 unknown type in a block", begun + Wire(kUnknownType, 0, 1), kProtocolError},
      {"6.1 stream 0", Wire(kData, 0, 0, "a"), kProtocolError},
      {"6.1 padding", Wire(kData, kPadded, 1, Number(4, 1) + "abc"), kProtocolError},
      {"6.2 stream 0", Wire(kHeaders, kEndHeaders, 0), kProtocolError},
      {"6.2 padding", Wire(kHeaders, kPadded, 1, Number(4, 1) + "abc"), kProtocolError},
      {"6.2 padding over priority",
       Wire(kHeaders, kPadded | kHasPriority, 1, Number(1, 1) + Priority(0)), kProtocolError},
      {"6.3 stream 0", Wire(kPriority, 0, 0, Priority(1)), kProtocolError},
      {"6.4 stream 0", Wire(kRstStream, 0, 0, Number(8)), kProtocolError},
      {"6.4 length", Wire(kRstStream, 0, 1, "123"), kFrameSizeError},
      {"6.5 stream", Wire(kSettings, 0, 1), kProtocolError},
      {"6.5 length", Wire(kSettings, 0, 0, "1234567"), kFrameSizeError},
      {"6.5 ACK with payload", Wire(kSettings, kAck, 0, Setting(3, 1)), kFrameSizeError},
      {"6.6 push", Wire(kPushPromise, kEndHeaders, 1, Number(2)), kProtocolError},
      {"6.7 stream", Wire(kPing, 0, 1, "12345678"), kProtocolError},
      {"6.7 length", Wire(kPing, 0, 0, "123456789"), kFrameSizeError},
      {"6.8 stream", Wire(kGoaway, 0, 1, "12345678"), kProtocolError},
      {"6.9 length", Wire(kWindowUpdate, 0, 1, "12345"), kFrameSizeError},
      {"6.10 no block", Wire(kContinuation, kEndHeaders, 1), kProtocolError},
      {"6.10 other stream", begun + Wire(kContinuation, kEndHeaders, 3), kProtocolError},
  };
  for (const auto& [rule, frames, code] : cases) {
    const std::string wire = frames + Wire(kPing, 0, 0, "12345678");
    for (size_t cut = 0; cut <= frames.size(); ++cut) {
      Reading reading;
      reading.Feed(Opening() + wire.substr(0, cut)).Feed(wire.substr(cut));
      ASSERT_EQ(reading.error(), code) << rule;
      ASSERT_FALSE(reading.reader.error().cause.empty()) << rule;
      ASSERT_EQ(reading.lines, Lines{"other 0 "}) << rule;
    }
  }
}

// §6.3, and RFC 7540 §5.3.1.
TEST(FrameReader, BadPriorityIsAStreamErrorAndItsBlockStillArrives) {
  Reading reading;
  reading.Feed(Opening() + Wire(kPriority, 0, 1, "1234") + Wire(kPriority, 0, 1, Priority(3)) +
               Wire(kPriority, 0, 1, Priority(0x80000001)) +
               Wire(kHeaders, kHasPriority, 3, Priority(3) + "a") +
               Wire(kContinuation, kEndHeaders, 3, "b"));
  EXPECT_EQ(reading.lines.back(), "HEADERS 3 ab");
  reading.Feed(Wire(kHeaders, kEndHeaders, 5));
  EXPECT_EQ(reading.stream_errors, (std::vector{kFrameSizeError, kProtocolError, kProtocolError}));
  EXPECT_EQ(reading.error(), kNoError);
}

// §10.5.
TEST(FrameReader, BoundsABlocksSize) {
  const std::string full(kMaxBlock / 4, 'a');
  std::string block = Wire(kHeaders, 0, 1, full);
  for (int i = 0; i < 3; ++i) block += Wire(kContinuation, 0, 1, full);
  EXPECT_EQ(ErrorOf(block), kNoError);
  EXPECT_EQ(ErrorOf(block + Wire(kContinuation, 0, 1, "a")), kEnhanceYourCalm);
}

TEST(FrameReader, BoundsEachBlocksContinuationsThoughTheyAreEmpty) {
  std::string block = Wire(kHeaders, 0, 1);
  for (size_t i = 1; i < 32 + kMaxBlock / 1024; ++i) block += Wire(kContinuation, 0, 1);
  const std::string last = Wire(kContinuation, kEndHeaders, 1);
  EXPECT_EQ(ErrorOf(block + last + block + last), kNoError);
  EXPECT_EQ(ErrorOf(block + Wire(kContinuation, 0, 1) + last), kEnhanceYourCalm);
}

ErrorCode ErrorOfSettings(const std::string& payload, Role receiver = Role::kServer) {
  return PeerSettings().Apply(payload, receiver).value_or(Error{kNoError}).code;
}

// §6.5.3.
TEST(PeerSettings, AppliesEntriesInOrderAndIgnoresUnknownOnes) {
  PeerSettings settings;
  EXPECT_FALSE(settings.Apply(
      Setting(4, 1) + Setting(3, 0) + Setting(4, 7) + Setting(0x104, 9) + Setting(5, 20000),
      Role::kServer));
  EXPECT_EQ(settings.initial_window_size, 7);
  EXPECT_EQ(settings.max_concurrent_streams, 0);
  EXPECT_EQ(settings.max_frame_size, 20000);
  EXPECT_EQ(settings.header_table_size, 4096);
}

// RFC 7541 §4.2.
TEST(PeerSettings, RemembersTheLowestTableSizeOfTheLastPayloadOnly) {
  PeerSettings settings;
  EXPECT_FALSE(settings.Apply(Setting(1, 10) + Setting(1, 500), Role::kServer));
  EXPECT_EQ(settings.lowest_header_table_size, 10);
  EXPECT_EQ(settings.header_table_size, 500);
  EXPECT_FALSE(settings.Apply("", Role::kServer));
  EXPECT_EQ(settings.lowest_header_table_size, 500);
}

// §6.5.2.
TEST(PeerSettings, AcceptsEachBoundAndRefusesWhatLiesPastIt) {
  EXPECT_EQ(ErrorOfSettings(Setting(2, 1) + Setting(4, kMaxWindowSize) + Setting(5, 16384) +
                            Setting(5, 0xffffff)),
            kNoError);
  EXPECT_EQ(ErrorOfSettings(Setting(2, 2)), kProtocolError);
  EXPECT_EQ(ErrorOfSettings(Setting(2, 0), Role::kClient), kNoError);
  EXPECT_EQ(ErrorOfSettings(Setting(2, 1), Role::kClient), kProtocolError);
  EXPECT_EQ(ErrorOfSettings(Setting(4, kMaxWindowSize + 1)), kFlowControlError);
  EXPECT_EQ(ErrorOfSettings(Setting(5, 16383)), kProtocolError);
  EXPECT_EQ(ErrorOfSettings(Setting(5, 0x1000000)), kProtocolError);
  EXPECT_EQ(ErrorOfSettings(Setting(3, 1) + "x"), kFrameSizeError);
}

TEST(OwnSettings, AServerLimitsStreamsAndAClientRefusesPush) {
  const OwnSettings settings = {.max_concurrent_streams = 9, .initial_window_size = 1000};
  Chain out;
  settings.Write(Role::kServer, out);
  settings.Write(Role::kClient, out);
  EXPECT_EQ(out.ToString(),
            Wire(kSettings, 0, 0, Setting(3, 9) + Setting(4, 1000) + Setting(8, 1)) +
                Wire(kSettings, 0, 0, Setting(2, 0) + Setting(4, 1000)));
}

}  // namespace
}  // namespace outrider::http2
