#include "control/yaml/reader.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "control/yaml/emitter.h"
#include "control/yaml/node.h"
#include "control/yaml/spelling.h"

namespace outrider::yaml {
namespace {

using ::testing::HasSubstr;

constexpr ReadOptions kForEditing = {.purpose = Purpose::kEdit};
constexpr ReadOptions kForDecoding = {.purpose = Purpose::kDecode};

// The documents as a JSON list, or else the error.
std::string Read(absl::string_view text, const ReadOptions& options) {
  const absl::StatusOr<Node> stream = Node::ParseStream(text, options);
  return stream.ok() ? Emit(*stream, Notation::kJson) : std::string(stream.status().message());
}

std::string InUtf16(absl::string_view ascii) {
  std::string text = "\xff\xfe";
  for (const char c : ascii) text += {c, '\0'};
  return text;
}

class ReaderTest : public ::testing::TestWithParam<Purpose> {
 protected:
  ReadOptions options_ = {.purpose = GetParam()};
};

INSTANTIATE_TEST_SUITE_P(, ReaderTest, ::testing::Values(Purpose::kEdit, Purpose::kDecode));

TEST_P(ReaderTest, SkipsEmptyDocuments) {
  EXPECT_EQ(Read("---\n# none\n---\na: 1\n---\n~\n---\n[b]\n", options_), R"([{"a": 1}, ["b"]])");
  EXPECT_EQ(Read("", options_), "[]");
}

TEST_P(ReaderTest, TakesUtf16WithAByteOrderMark) {
  EXPECT_EQ(Read(InUtf16("a: [b]\n"), options_), R"([{"a": ["b"]}])");
}

TEST_P(ReaderTest, OwnKeysWinOverMergedOnesAndEarlierSourcesOverLater) {
  EXPECT_THAT(Read("[&x {a: 1, b: 1}, &y {b: 2, c: 2}, {<<: [*x, *y], a: 3}]", options_),
              HasSubstr(R"({"a": 3, "b": 1, "c": 2})"));
}

TEST_P(ReaderTest, AnErrorHasItsLineAndColumnInCharacters) {
  EXPECT_EQ(Read("é: *x", options_), R"(1:4: no anchor called "x" ends before this alias)");
  EXPECT_EQ(Read("a: &x [*x]", options_), R"(1:8: no anchor called "x" ends before this alias)");
  EXPECT_EQ(Read("a:\né: {<<: 1}", options_), R"(2:9: "<<" takes a mapping, or a list of them)");
  EXPECT_EQ(Read("a: {{ b }}", options_),
            "1:5: a key must be a word; is this an unfilled template?");
  EXPECT_THAT(Read("a:\n\tb: 1", options_), HasSubstr("indent with spaces, not tabs"));
  EXPECT_THAT(Read("é:\u00a01\nb: 2", options_), HasSubstr("no-break space at 1:3"));
  EXPECT_EQ(Read("é: \x01", options_),
            "1:4: control characters are not allowed; save the file as UTF-8 text");
}

TEST_P(ReaderTest, DepthIsLimitedWithAliasesExpanded) {
  const auto nested = [](size_t depth, const std::string& inner) {
    return std::string(depth, '[') + inner + std::string(depth, ']');
  };
  EXPECT_TRUE(Node::ParseStream(nested(64, ""), options_).ok());
  EXPECT_EQ(Read(nested(65, ""), options_), "1:65: nested more than 64 deep");
  const std::string anchor = "- &x " + nested(40, "") + "\n- ";
  EXPECT_TRUE(Node::ParseStream(anchor + nested(23, "*x"), options_).ok());
  EXPECT_EQ(Read(anchor + nested(24, "*x"), options_), "2:27: nested more than 64 deep");
}

TEST_P(ReaderTest, NodesAreCountedWithAliasesExpanded) {
  options_.max_nodes = 7;
  EXPECT_EQ(Read("[&x [1, 2], *x]", options_), "[[[1, 2], [1, 2]]]");
  EXPECT_EQ(Read("[&x [1, 2], 3, *x]", options_), "1:16: expands to more than 7 keys and values");
}

TEST_P(ReaderTest, BytesAreCountedWithAliasesExpanded) {
  options_.max_bytes = 1 << 20;
  const std::string twice = "- &x " + std::string(1 << 19, 'x') + "\n- *x\n";
  EXPECT_TRUE(Node::ParseStream(twice, options_).ok());
  EXPECT_EQ(Read(twice + "- x", options_), "3:3: expands to more than 1 MiB");
}

TEST_P(ReaderTest, OtherTagsThanTheCoreOnesCanBeRefused) {
  EXPECT_TRUE(Node::ParseStream("a: !env B", options_).ok());
  options_.any_tag = false;
  EXPECT_TRUE(Node::ParseStream("a: !!seq [!!str 1]", options_).ok());
  EXPECT_EQ(Read("a: !env B", options_), R"(1:4: the tag "!env" is not supported)");
  EXPECT_EQ(Read("a: !x%0A []", options_), R"(1:4: the tag "!x\n" is not supported)");
}

TEST(DecodingTest, KeysAndValuesHavePositionsAndAnAliasHasItsAnchors) {
  const Node root = Node::ParseStream("é: &x 1\nb:\n  c: *x\n", kForDecoding)->children.all()[0];
  EXPECT_EQ(root["é"].position.ToString(), "1:4");
  EXPECT_EQ(root["b"].KeyNode().position.ToString(), "2:1");
  EXPECT_EQ(root["b"].position.ToString(), "3:3");
  EXPECT_EQ(root["b"]["c"].position.ToString(), "1:4");
}

TEST(DecodingTest, AByteOrderMarkTakesNoColumn) {
  EXPECT_THAT(Read("\ufeffa: \x01", kForDecoding), ::testing::StartsWith("1:4: "));
  EXPECT_THAT(Read("\ufeffa: *x", kForDecoding), ::testing::StartsWith("1:4: "));
}

TEST(DecodingTest, OnlyAnEscapedSurrogatePairBecomesACharacter) {
  const std::string text = R"(["\ud83d\ude00", '\ud83d\ude00'])";
  for (const std::string& encoded : {text, InUtf16(text)}) {
    const Node list = Node::ParseStream(encoded, kForDecoding)->children.all()[0];
    EXPECT_EQ(list.children.all()[0].text, "😀");
    EXPECT_EQ(list.children.all()[1].text, R"(\ud83d\ude00)");
  }
  EXPECT_EQ(Read(R"(a: "\ud83d")", kForDecoding),
            R"(1:4: a \u escape here is half of a surrogate pair)");
}

TEST(DecodingTest, AQuotedMergeKeyMerges) {
  EXPECT_EQ(Read(R"({"<<": {"a": 1}})", kForDecoding), R"([{"a": 1}])");
}

TEST(EditingTest, TextIsReadAsKubectlReadsIt) {
  EXPECT_EQ(Read(R"({"<<": {a: !!null ""}})", kForEditing), R"([{"<<": {"a": null}}])");
  EXPECT_THAT(Read(R"(a: "\ud83d\ude00")", kForEditing), HasSubstr("invalid Unicode"));
}

TEST(EditingTest, OffsetsAreBytesAndABlockEndsBeforeTheNextComment) {
  const std::string text = "é:\n  - ü\n# note\nb: 1\n";
  const Node root = Node::Literal(text);
  EXPECT_EQ(text.substr(root["é"].begin, root["é"].end - root["é"].begin), "- ü");
  EXPECT_EQ(text.substr(root["b"].key_begin), "b: 1\n");
}

TEST(EditingTest, RespellDropsByteOrderMarksAndJoinsSurrogatesOnlyInJson) {
  EXPECT_EQ(Respell("\ufeffa: 1\n\ufeff---\n"), "a: 1\n---\n");
  EXPECT_EQ(Respell(R"({"a": "\ud83d\ude00 \\ud83d"})"), R"({"a": "😀 \\ud83d"})");
  EXPECT_EQ(Respell(R"(a: \ud83d\ude00)"), R"(a: \ud83d\ude00)");
}

}  // namespace
}  // namespace outrider::yaml
