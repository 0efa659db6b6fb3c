#include "control/yaml/emitter.h"

#include <yaml.h>

#include <cstddef>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "control/yaml/scalars.h"

namespace outrider::yaml {
namespace {

const yaml_char_t* AsBytes(const std::string& text) {
  return reinterpret_cast<const yaml_char_t*>(text.c_str());
}

// Writes one document through libyaml.
class Emitter {
 public:
  explicit Emitter(Notation notation) : json_(notation == Notation::kJson) {
    yaml_emitter_initialize(&emitter_);
    yaml_emitter_set_output(&emitter_, Write, &text_);
    yaml_emitter_set_unicode(&emitter_, 1);
    yaml_emitter_set_width(&emitter_, -1);
  }
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;
  ~Emitter() { yaml_emitter_delete(&emitter_); }

  std::string Document(const Node& root) {
    Send(yaml_stream_start_event_initialize, YAML_UTF8_ENCODING);
    Send(yaml_document_start_event_initialize, nullptr, nullptr, nullptr, 1);
    Value(root);
    Send(yaml_document_end_event_initialize, 1);
    return std::string(absl::StripSuffix(text_, "\n"));
  }

 private:
  static int Write(void* text, unsigned char* bytes, size_t size) {
    static_cast<std::string*>(text)->append(reinterpret_cast<const char*>(bytes), size);
    return 1;
  }

  // Fails only for text that is not UTF-8, and ours has come through the parser or been checked.
  template <typename Initialize, typename... Arguments>
  void Send(Initialize initialize, Arguments... arguments) {
    yaml_event_t event;
    if (initialize(&event, arguments...) == 1) yaml_emitter_emit(&emitter_, &event);
  }

  // libyaml adds quotes where the syntax needs them.
  void Scalar(const std::string& text, bool typed, const std::string& tag) {
    const bool plain = typed || !(json_ || LooksTyped(text) || absl::StrContains(text, '\n'));
    Send(yaml_scalar_event_initialize, nullptr, tag.empty() ? nullptr : AsBytes(tag), AsBytes(text),
         static_cast<int>(text.size()), tag.empty(), tag.empty(),
         plain ? YAML_PLAIN_SCALAR_STYLE : YAML_DOUBLE_QUOTED_SCALAR_STYLE);
  }

  void Value(const Node& node) {
    const bool flow = json_ || node.flow;
    if (node.is_null()) {
      Scalar("null", true, "");
    } else if (node.kind == Kind::kScalar) {
      Scalar(node.text, node.typed, node.tag != nullptr ? *node.tag : "");
    } else if (node.kind == Kind::kList) {
      Send(yaml_sequence_start_event_initialize, nullptr, nullptr, 1,
           flow ? YAML_FLOW_SEQUENCE_STYLE : YAML_BLOCK_SEQUENCE_STYLE);
      node.children.Visit([this](const Node& item) { Value(item); });
      Send(yaml_sequence_end_event_initialize);
    } else {
      Send(yaml_mapping_start_event_initialize, nullptr, nullptr, 1,
           flow ? YAML_FLOW_MAPPING_STYLE : YAML_BLOCK_MAPPING_STYLE);
      node.children.Visit([this](const Node& entry) {
        Scalar(entry.key, entry.key_typed, "");
        Value(entry);
      });
      Send(yaml_mapping_end_event_initialize);
    }
  }

  const bool json_;
  yaml_emitter_t emitter_ = {};
  std::string text_;
};

}  // namespace

std::string Emit(const Node& value, Notation notation) { return Emitter(notation).Document(value); }

}  // namespace outrider::yaml
