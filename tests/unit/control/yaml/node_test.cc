#include "control/yaml/node.h"

#include <gtest/gtest.h>

#include "control/yaml/emitter.h"

namespace outrider::yaml {
namespace {

TEST(NodeTest, WhatIsAbsentReadsAsNullAndTheLastOfTwoKeysCounts) {
  const Node node = Node::Literal("{a: 1, list: [x], a: 2}");
  EXPECT_EQ(node["a"].number(), 2);
  EXPECT_TRUE(node["b"]["c"].is_null());
  EXPECT_TRUE(node["list"]["x"].is_null());
}

TEST(NodeTest, NullBecomesAMappingOrAListWhenAddedTo) {
  Node node;
  node.Ensure("a").Append(Node::Number(1));
  node.Ensure("b").Set("c", Node::String("d"));
  EXPECT_EQ(Emit(node, Notation::kYaml), "a:\n- 1\nb:\n  c: d");
  node.Ensure("b").Erase("c");
  node.EraseIfEmpty("a");
  node.EraseIfEmpty("b");
  EXPECT_EQ(Emit(node, Notation::kJson), R"({"a": [1]})");
}

TEST(NodeTest, AnEditChangesNeitherAnAliasNorTheOriginal) {
  const Node original = Node::Literal("{a: &x {k: 1}, b: *x}");
  Node copy = original;
  copy.Ensure("a").Set("k", Node::Number(2));
  EXPECT_EQ(Emit(copy, Notation::kJson), R"({"a": {"k": 2}, "b": {"k": 1}})");
  EXPECT_EQ(original["a"]["k"].number(), 1);
}

TEST(NodeTest, EqualityIgnoresStyleAndKeyOrderButNotTypesOrItemOrder) {
  const Node node = Node::Literal("{a: [1, x], b: ~}");
  EXPECT_TRUE(node == Node::Literal("b:\na:\n- 1\n- 'x'"));
  EXPECT_FALSE(node == Node::Literal("{a: ['1', x], b: ~}"));
  EXPECT_FALSE(node == Node::Literal("{a: [x, 1], b: ~}"));
  EXPECT_FALSE(node == Node::Literal("{a: [1, x], c: ~}"));
}

TEST(NodeTest, AKeyIsNullOnlyWithoutQuotes) {
  const Node node = Node::Literal("{~: a, 'null': b}");
  EXPECT_TRUE(node["~"].KeyNode().is_null());
  EXPECT_EQ(node["null"].KeyNode().text, "null");
}

TEST(ScalarTest, NumbersAreReadAsKubernetesReadsThem) {
  for (const char* text : {"8080", "+8080", "0x1F90", "017620", "0o17620", "8_080", "8080.0",
                           "8.08e3", "'08080'", "!!int '0x1F90'"}) {
    EXPECT_EQ(Node::Literal(text).number(), 8080) << text;
  }
  for (const char* text : {"http", "80.5", "4294967376", "'0x1F90'", ".nan", "~"}) {
    EXPECT_EQ(Node::Literal(text).number(-1), -1) << text;
  }
}

TEST(ScalarTest, BooleansAreThoseOfYaml11) {
  for (const char* text : {"true", "Yes", "ON", "y"}) EXPECT_TRUE(Node::Literal(text).is_true());
  for (const char* text : {"false", "No", "OFF", "n"}) EXPECT_TRUE(Node::Literal(text).is_false());
  EXPECT_FALSE(Node::Literal("1").is_true());
  EXPECT_FALSE(Node().is_false());
}

TEST(EmitterTest, AStringReadsBackAsThatString) {
  for (const char* text : {"", "on", "null", "8080", "0x1F", "1:30", "<<", "a: b", "# c", "- d",
                           " e", "f\ng", "*h", "\"", "😀"}) {
    Node node;
    node.Set(text, Node::String(text));
    for (const Notation notation : {Notation::kYaml, Notation::kJson}) {
      EXPECT_TRUE(Node::Literal(Emit(node, notation)) == node) << Emit(node, notation);
    }
  }
}

TEST(EmitterTest, TagsAndBracketsAreKept) {
  constexpr char kText[] = "a: !!binary aGk=\nb: [1, {c: d}]";
  EXPECT_EQ(Emit(Node::Literal(kText), Notation::kYaml), kText);
}

}  // namespace
}  // namespace outrider::yaml
