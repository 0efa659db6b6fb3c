#include "control/yaml/splice.h"

#include <gtest/gtest.h>

#include <string>

#include "control/yaml/node.h"

namespace outrider::yaml {
namespace {

// `text`, edited to mean what `wanted` means. It begins with "ANEW " if it was not done in place.
std::string Spliced(absl::string_view text, absl::string_view wanted) {
  bool rewritten = false;
  const std::string result = Splice(text, Node::ParseStream(text)->children.all(),
                                    Node::ParseStream(wanted)->children.all(), rewritten);
  return (rewritten ? "ANEW " : "") + result;
}

TEST(SpliceTest, OnlyWhatChangesIsRewritten) {
  EXPECT_EQ(
      Spliced("# top\na:   'x'  # one\nb: 1  # two\n---\nc:   3\n", "{a: x, b: 2}\n---\nc: 3"),
      "# top\na:   'x'  # one\nb: 2  # two\n---\nc:   3\n");
}

TEST(SpliceTest, AnAddedEntryTakesTheIndentAndLineEndsOfItsNeighbours) {
  EXPECT_EQ(Spliced("a:\r\n    b: 1\r\n", "a:\n b: 1\n c:\n  d: 2"),
            "a:\r\n    b: 1\r\n    c:\r\n      d: 2\r\n");
}

TEST(SpliceTest, ACommentStaysWithTheItemUnderIt) {
  EXPECT_EQ(Spliced("a:\n# about b\n- b\n", "a: [new, b]"), "a:\n- new\n# about b\n- b\n");
}

TEST(SpliceTest, ARemovedItemTakesItsLines) {
  EXPECT_EQ(Spliced("- a\n- b:\n    c: 1\n- d  # last\n", "[a, d]"), "- a\n- d  # last\n");
}

TEST(SpliceTest, JsonStaysJson) {
  EXPECT_EQ(Spliced(R"({"a":1,"b":[2]})", "{a: 1, b: [2, x], c: z}"),
            R"({"a":1,"b":[2, "x"], "c": "z"})");
}

TEST(SpliceTest, ADocumentIsWrittenAnewWhereAnAliasMustKeepTheOldValue) {
  EXPECT_EQ(Spliced("a: &x\n  j: 0\n  k: 1\nb: *x\n", "a:\n j: 0\n k: 2\nb:\n j: 0\n k: 1"),
            "ANEW a:\n  j: 0\n  k: 2\nb:\n  j: 0\n  k: 1\n");
}

}  // namespace
}  // namespace outrider::yaml
