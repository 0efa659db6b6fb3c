#include "control/remote/kubeconfig.h"

#include <unistd.h>

#include <cerrno>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "control/config/config_file.h"
#include "control/config/document.h"
#include "control/config/fleet/policy.h"
#include "control/config/wording.h"
#include "control/remote/kubeconfig_entry.h"

namespace outrider::remote {
namespace {

// Several files' entries as one.
class Merged {
 public:
  absl::Status Add(const std::string& file) {
    if (access(file.c_str(), F_OK) != 0 && errno == ENOENT) return absl::OkStatus();
    const absl::StatusOr<std::string> text = config::ReadBoundedFile(file, yaml::kMaxStreamBytes);
    if (!text.ok()) return text.status();
    const absl::StatusOr<std::vector<yaml::Node>> documents = config::ParseDocuments(*text);
    if (!documents.ok()) return config::Invalid(file, ":", documents.status().message());
    if (documents->empty()) return absl::OkStatus();
    const KubeconfigEntry root = {file, documents->front()};
    const yaml::Node& kind = root.node["kind"];
    if (root.node.kind != yaml::Kind::kMapping || (!kind.is_null() && kind.text != "Config")) {
      return root.Fault(root.node, "this is not a kubeconfig, whose kind is Config");
    }
    if (documents->size() > 1) {
      return root.Fault((*documents)[1],
                        "a second document; to merge kubeconfigs, list them in $KUBECONFIG");
    }
    if (current_.empty()) current_ = root.node["current-context"].text;
    absl::Status status;
    for (const char* sort : {"cluster", "user", "context"}) status.Update(AddAll(root, sort));
    return status;
  }

  absl::StatusOr<KubeconfigEntry> Find(const std::string& sort, const std::string& name) {
    if (const auto found = entries_[sort].find(name); found != entries_[sort].end()) {
      return found->second;
    }
    return config::Invalid("the kubeconfig has no ", sort, " ", config::Quoted(name),
                           config::Suggestion(name, Names(sort)));
  }

  std::vector<std::string> Names(const std::string& sort) {
    std::vector<std::string> names;
    for (const auto& [name, entry] : entries_[sort]) names.push_back(name);
    return names;
  }

  const std::string& current() const { return current_; }

 private:
  absl::Status AddAll(const KubeconfigEntry& root, const std::string& sort) {
    const yaml::Node& list = root.node[sort + "s"];
    if (!list.is_null() && list.kind != yaml::Kind::kList) {
      return root.Fault(list, sort + "s: must be a list");
    }
    std::set<std::string> seen;
    for (const yaml::Node& item : list.children) {
      const std::string& name = item["name"].text;
      if (!seen.insert(name).second) {
        return root.Fault(item, absl::StrCat("a second ", sort, " called ", config::Quoted(name)));
      }
      entries_[sort].try_emplace(name, KubeconfigEntry{root.file, item[sort]});
    }
    return absl::OkStatus();
  }

  std::string current_;
  std::map<std::string, std::map<std::string, KubeconfigEntry>> entries_;  // By sort and name.
};

absl::StatusOr<Context> PodContext(const ContextChoice& choice) {
  const std::string& folder = choice.pod_account_folder;
  absl::StatusOr<std::string> ca = config::ReadBoundedFile(folder + "ca.crt");
  if (!ca.ok()) return ca.status();
  const std::string named =
      config::ReadBoundedFile(folder + "namespace").value_or(fleet::kDefaultNamespace);
  return Context{.name = "in-cluster",
                 .its_namespace = std::string(absl::StripAsciiWhitespace(named)),
                 .server = choice.pod_server,
                 .ca = *std::move(ca),
                 .token_file = folder + "token"};
}

absl::StatusOr<Context> NamedContext(Merged& merged, const std::string& name,
                                     const ProxyEnvironment& proxies) {
  const absl::StatusOr<KubeconfigEntry> entry = merged.Find("context", name);
  if (!entry.ok()) return entry.status();
  const yaml::Node& its_namespace = entry->node["namespace"];
  Context context = {.name = name, .its_namespace = its_namespace.text};
  if (context.its_namespace.empty()) context.its_namespace = fleet::kDefaultNamespace;
  if (const absl::Status status = fleet::ValidateNamespace(context.its_namespace); !status.ok()) {
    return entry->Fault(its_namespace, absl::StrCat("namespace: ", status.message()));
  }
  const absl::StatusOr<KubeconfigEntry> cluster =
      merged.Find("cluster", entry->node["cluster"].text);
  if (!cluster.ok()) return cluster.status();
  const absl::StatusOr<KubeconfigEntry> user = merged.Find("user", entry->node["user"].text);
  if (!user.ok()) return user.status();
  absl::Status status = ReadCluster(*cluster, proxies, context);
  if (status.ok()) status = ReadUser(*user, *cluster, context);
  if (!status.ok()) return status;
  return context;
}

}  // namespace

absl::StatusOr<Context> LoadContext(const ContextChoice& choice) {
  Merged merged;
  for (const std::string& file : choice.files) {
    if (absl::Status status = merged.Add(file); !status.ok()) return status;
  }
  const std::string& name = choice.context.empty() ? merged.current() : choice.context;
  if (!name.empty()) return NamedContext(merged, name, choice.proxies);
  if (!merged.Names("context").empty()) {
    return config::Invalid("the kubeconfig has no current context; pass --context NAME",
                           config::Suggestion("", merged.Names("context")));
  }
  const std::string token_file = choice.pod_account_folder + "token";
  if (!choice.pod_server.empty() && access(token_file.c_str(), F_OK) == 0) {
    return PodContext(choice);
  }
  return absl::NotFoundError(absl::StrCat("there is no kubeconfig with a context",
                                          choice.files.empty() ? "" : " at ",
                                          absl::StrJoin(choice.files, " or ")));
}

}  // namespace outrider::remote
